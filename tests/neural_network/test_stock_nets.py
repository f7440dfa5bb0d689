"""skorch's own nets: their draws, and the strategies around them."""

import pytest
from skorch import NeuralNetClassifier
from torch import nn

from skbayes_al import BNNClassifier, BNNRegressor


@pytest.mark.parametrize("ours", [BNNClassifier, BNNRegressor])
def test_our_nets_name_the_cure_when_given_a_skorch_net(blobs, ours):
    net = NeuralNetClassifier(nn.Linear(4, 3))
    with pytest.raises(TypeError, match=r"as it is.*net\.module_ with max_epochs=0"):
        ours(net).fit(*blobs)
