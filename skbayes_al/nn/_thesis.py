"""The three nets of Becerra's thesis on active learning with Bayesian CNNs."""

from torch import Tensor, nn


class _KerasStack(nn.Module):
    """Named layers in order, started as in Keras: Glorot weights, zero biases."""

    def __init__(self, **layers: nn.Module) -> None:
        super().__init__()
        for name, layer in layers.items():
            self.add_module(name, layer)
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = layer(x)
        return x


class MnistCNN(_KerasStack):
    """The thesis's MNIST net, from (N, 1, 28, 28) images to logits.

    Parameters
    ----------
    n_classes : int, default=10
        Number of outputs.
    """

    def __init__(self, n_classes: int = 10) -> None:
        super().__init__(
            conv1=nn.Conv2d(1, 32, 4),
            relu1=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(32, 32, 4),
            # Pooling first gives the same values with a quarter of the ReLU's work.
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            dropout2=nn.Dropout(0.25),
            flatten=nn.Flatten(),
            dense=nn.Linear(32 * 11 * 11, 128),
            dense_relu=nn.ReLU(),
            dense_dropout=nn.Dropout(0.5),
            output=nn.Linear(128, n_classes),
        )


class CatsDogsCNN(_KerasStack):
    """The thesis's cats-and-dogs net, from (N, 3, 64, 64) images to logits.

    Parameters
    ----------
    n_classes : int, default=2
        Number of outputs.
    """

    def __init__(self, n_classes: int = 2) -> None:
        super().__init__(
            conv1=nn.Conv2d(3, 32, 3),
            relu1=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(32, 32, 3),
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            dropout2=nn.Dropout(0.25),
            conv3=nn.Conv2d(32, 32, 3),
            pool3=nn.MaxPool2d(2),
            relu3=nn.ReLU(),
            dropout3=nn.Dropout(0.25),
            flatten=nn.Flatten(),
            dense=nn.Linear(32 * 14 * 14, 64),
            dense_relu=nn.ReLU(),
            dense_dropout=nn.Dropout(0.5),
            output=nn.Linear(64, n_classes),
        )


class Cifar10CNN(_KerasStack):
    """The thesis's CIFAR-10 net, from (N, 3, 32, 32) images to logits.

    Parameters
    ----------
    n_classes : int, default=10
        Number of outputs.
    """

    def __init__(self, n_classes: int = 10) -> None:
        super().__init__(
            conv1=nn.Conv2d(3, 32, 3, padding=1),
            relu1=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(32, 32, 3),
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            dropout2=nn.Dropout(0.25),
            conv3=nn.Conv2d(32, 32, 3, padding=1),
            relu3=nn.ReLU(inplace=True),
            conv4=nn.Conv2d(32, 32, 3),
            pool4=nn.MaxPool2d(2),
            relu4=nn.ReLU(),
            dropout4=nn.Dropout(0.25),
            flatten=nn.Flatten(),
            dense=nn.Linear(32 * 6 * 6, 512),
            dense_relu=nn.ReLU(),
            dense_dropout=nn.Dropout(0.5),
            output=nn.Linear(512, n_classes),
        )
