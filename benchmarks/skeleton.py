"""One skeleton of 12 peels on 2048 x 2048 vessels, and all of clDice, against MONAI."""

import timeit

import numpy as np
import torch
from distances import vessels
from monai.losses.cldice import soft_skel

from workbench.metrics.bits import Bits
from workbench.metrics.catalogue import parse_metrics
from workbench.metrics.skeleton import skeleton
from workbench.metrics.structures import score_structures

PEELS = 12


def our_skeleton(mask: np.ndarray) -> np.ndarray:
    return skeleton(Bits.pack(mask), PEELS).unpack()


def monai_skeleton(mask: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return soft_skel(torch.from_numpy(mask).float()[None, None], PEELS)[0, 0].numpy() > 0


def our_cldice(reference: np.ndarray, prediction: np.ndarray) -> float:
    metrics = parse_metrics(f"cldice(peels={PEELS})")
    return score_structures(reference, prediction, metrics)[0].scores[0].value


def monai_cldice(reference: np.ndarray, prediction: np.ndarray) -> float:
    right = reference[monai_skeleton(prediction)].mean()
    found = prediction[monai_skeleton(reference)].mean()
    return 2 * right * found / (right + found)


def row(name: str, ours, theirs, *masks: np.ndarray) -> str:
    np.testing.assert_allclose(ours(*masks), theirs(*masks))
    fast = min(timeit.repeat(lambda: ours(*masks), number=1, repeat=20))
    slow = min(timeit.repeat(lambda: theirs(*masks), number=1, repeat=2))
    return f"| {name} | {fast * 1000:.1f} ms | {slow:.2f} s | {slow / fast:.0f}x |"


def main() -> None:
    reference, prediction = (mask > 0 for mask in vessels(np.random.default_rng(0), (2048, 2048)))
    reference[1000:1040, 200:900] = prediction[1002:1042, 200:900] = True  # outlasts every peel
    print("| work, 12 peels, 2048 x 2048 | workbench | MONAI | ratio |\n|---|---|---|---|")
    print(row("one skeleton", our_skeleton, monai_skeleton, reference))
    print(row("clDice of a pair", our_cldice, monai_cldice, reference, prediction))


if __name__ == "__main__":
    main()
