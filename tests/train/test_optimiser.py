import pytest

torch = pytest.importorskip("torch", reason="needs the train extra: make test-training")

from lensfr.train.optimiser import Muon  # noqa: E402


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (32, 8, 1, 1)])
def test_muon_on_the_same_gradients_matches_pytorch(shape):
    torch.manual_seed(0)
    initial = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    kernel = initial.clone()
    matrix = initial.flatten(1).clone()
    actual = Muon([kernel], {"lr": 0.1})
    expected = torch.optim.Muon([matrix], 0.1, 0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1)
        actual.step()
        expected.step()
    difference = (kernel.flatten(1) - matrix).norm()
    assert difference < 0.05 * (matrix - initial.flatten(1)).norm()
