"""Load on a server of this machine: python load.py PORT PATH SECONDS BODY prints rate, p50, p99 and errors.

It speaks just enough HTTP to cost far less than the server does.
"""

import asyncio
import json
import random
import sys
import time

import numpy as np
import uvloop

CONNECTIONS = 8


def films(choose: random.Random) -> dict:
    return {
        "user": str(choose.randint(1, 6040)),
        "context": {"age": choose.randint(15, 70), "gender": choose.choice("FM")},
    }


BODIES = {
    "films": films,
    "history": lambda choose: films(choose) | {"history": ["1"]},
    "next": lambda choose: films(choose) | {"scenario": "next"},
    "item": lambda choose: {"item": str(choose.randint(1, 90))},
    "generated": lambda choose: {"user": str(choose.randrange(160_000)), "context": {"c0": choose.randrange(4)}},
}
port, path, seconds, next_body = int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), BODIES[sys.argv[4]]


async def client(seed: int, times: list[float], errors: list[bytes]) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    choose, end = random.Random(seed), time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        body = json.dumps(next_body(choose))
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        reply = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(reply.partition(b"content-length: ")[2].partition(b"\r")[0]))
        times.append(time.perf_counter() - start)
        errors += [reply] * (not reply.startswith(b"HTTP/1.1 200"))


async def main() -> None:
    times, errors = [], []
    await asyncio.gather(*(client(seed, times, errors) for seed in range(CONNECTIONS)))
    print(len(times) / seconds, *np.quantile(times, [0.5, 0.99]), len(errors))


uvloop.run(main())
