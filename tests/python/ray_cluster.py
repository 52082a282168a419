"""Starts a Ray cluster of two nodes on loopback, and runs commands against it.

Reads a JSON list of commands, in which ADDRESS stands for the cluster's. Prints their results.
"""

import json
import os
import subprocess
import sys
import tempfile

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback on Linux too, and from probing for its address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def main():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and the statistics off, this server asks the cloud's metadata address
    # where it runs, and reports that the statistics are off. Tasks do not need it.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # Its sockets need a short path.
        os.environ["RAY_TMPDIR"] = folder  # Where a second node notes the cluster's address.
        os.mkdir(f"{folder}/ray")
        node = {
            "num_gpus": 0,
            "resources": {"TPU": 0},
            "object_store_memory": 100 << 20,
            "include_dashboard": False,
            "node_ip_address": "127.0.0.1",
            "temp_dir": folder,
        }
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, **node)  # So every file is read away from the head.
            cluster.add_node(num_cpus=2, **node)
            address = cluster.address
            assert address.startswith("127.0.0.1:")
            results = []
            for words in json.loads(sys.argv[1]):
                command = [address if word == "ADDRESS" else word for word in words]
                done = subprocess.run(command, capture_output=True, text=True, timeout=200)
                results.append([done.returncode, done.stdout, done.stderr])
            print(json.dumps(results))
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main()
