"""Matrix products on a GPU. rlit learns each case's memory by itself."""

from __future__ import annotations

from typing import Any

import pytest


@pytest.fixture(scope="session")
def torch() -> Any:
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return module


@pytest.fixture(scope="module")
def weights(torch: Any) -> Any:
    """Made once, so the cases of this file stay in one worker."""
    return torch.arange(64 * 64, dtype=torch.float64, device="cuda").reshape(64, 64)


@pytest.mark.parametrize("rows", [1, 7, 512])
def test_product_is_the_hosts(torch: Any, weights: Any, rows: int) -> None:
    left = torch.ones(rows, 64, dtype=torch.float64)
    assert torch.equal((left.cuda() @ weights).cpu(), left @ weights.cpu())


# The marker spares smaller cards the attempt.
@pytest.mark.rlit(requires="gpu-mem>=5GiB", timeout=120)
def test_product_of_four_gib(torch: Any) -> None:
    column = torch.ones(32768, 1, device="cuda")
    assert (column @ column.T).min().item() == 1
