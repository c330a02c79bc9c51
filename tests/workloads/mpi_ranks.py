"""Two ranks of an MPI job that reduce a number after each step.

Usage: mpirun -n 2 python3 mpi_ranks.py STEPS FIRST_SLOW_STEP [hang]
Rank 1 is slow from that step on. With `hang`, each rank then waits for a message of the other's.
"""
import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def refine_mesh():
    compute(0.02)


def main():
    for step in range(int(sys.argv[1])):
        compute(0.01)
        if world.rank == 1 and step >= int(sys.argv[2]):
            refine_mesh()
        world.allreduce(step)
    if "hang" in sys.argv:
        print("hangs", flush=True)
        world.recv(source=1 - world.rank)


main()
