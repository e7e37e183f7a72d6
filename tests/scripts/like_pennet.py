"""PEN-Net's contract on the CPU: one MPI rank if asked, else its own spawn over the visible devices."""

import argparse
import os

import torch


def train(rank, ranks, url):
    torch.distributed.init_process_group("gloo", url, world_size=ranks, rank=rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    model(torch.ones(1)).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    print(f"rank {rank} of {ranks} trained\n", end="")
    del model
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def ompi(name):
    return int(os.environ.get(f"OMPI_{name}", 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", "--config", required=True)
    parser.add_argument("-p", "--port", required=True)
    port = parser.parse_args().port
    ranks, ompi_universe_size = ompi("COMM_WORLD_SIZE"), ompi("UNIVERSE_SIZE")
    if ranks > 1:
        assert ranks == ompi("COMM_WORLD_LOCAL_SIZE") * ompi_universe_size
        train(ompi("COMM_WORLD_RANK"), ranks, "tcp://127.0.0.1" + port)
    else:
        ranks = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
        torch.multiprocessing.spawn(train, (ranks, "tcp://127.0.0.1:" + port), ranks)
