"""torch.distributed.run, with its store on loopback only. The agent shares a store that is already there."""

import os
import socket
import sys

sys.path[0] = os.getcwd()  # as under `python -m`

import torch.distributed.run  # noqa: E402

# Older releases cannot be given a socket, and listen on every address.
if "master_listen_fd" in (torch.distributed.TCPStore.__init__.__doc__ or ""):
    port = next(int(word.partition("=")[2]) for word in sys.argv if word.startswith("--master_port="))
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    store = torch.distributed.TCPStore(
        "127.0.0.1",
        port,
        is_master=True,
        multi_tenant=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )
torch.distributed.run.main()
