"""Fuzzy c-means against scikit-fuzzy on a 1 mm brain: agreement, and the ratio of CPU times.

python benchmarks/fcm.py [SKULL_STRIPPED.nii.gz] [--clusters 3]
"""

import argparse
import time

import nibabel as nib
import numpy as np
from skfuzzy.cluster import cmeans

from neuroserve.simulation import simulate_study
from neuroserve_server.segment.fcm import fuzzy_c_means_of_voxels

SCIKIT_FUZZY_ERROR = 0.005  # of its documentation's examples
MOST_ROUNDS = 1000


def timed(work, *arguments, **options):
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?", help="by default, a simulated T1")
    parser.add_argument("--clusters", type=int, default=3)
    arguments = parser.parse_args()
    scan = nib.load(arguments.scan).get_fdata() if arguments.scan else simulate_study().images["t1"]
    voxels = scan[scan > 0][None].astype(np.float64)
    ours, seconds = timed(fuzzy_c_means_of_voxels, voxels, arguments.clusters)
    (centers, memberships, _, _, _, rounds, _), peer_seconds = timed(
        cmeans, voxels, arguments.clusters, 2, SCIKIT_FUZZY_ERROR, MOST_ROUNDS, seed=0
    )
    order = centers[:, 0].argsort()
    centers, memberships = centers[order], memberships[order]
    same = np.mean(ours.memberships.argmax(0) == memberships.argmax(0))
    print(f"{voxels.size:,} voxels, {arguments.clusters} clusters")
    print(f"neuroserve {seconds:.3f} s, scikit-fuzzy {peer_seconds:.1f} s in {rounds} rounds")
    print(f"{peer_seconds / seconds:.0f} times as fast")
    print(f"centers differ by at most {np.abs(ours.centers / centers - 1).max():.4%}")
    print(f"memberships differ by at most {np.abs(ours.memberships - memberships).max():.5f}")
    print(f"{same:.4%} of the voxels are in the same cluster")


if __name__ == "__main__":
    main()
