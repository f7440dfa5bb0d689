import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, with line ends as given."""

    def save(content, name="file.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(
            content.encode(encoding) if isinstance(content, str) else content
        )
        return path

    return save
