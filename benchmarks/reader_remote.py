"""Several ranks at once over loopback HTTP, with a delay added to each request, against the local disk."""

import asyncio
import functools
import multiprocessing
import socket
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import corpus
import harness
from aiohttp import web

import shardwright as sw

RUN = 32


def serve(listener, folder, delay, sent):
    @web.middleware
    async def delayed(request, handler):
        await asyncio.sleep(delay)
        return await handler(request)

    async def count(_, response):
        sent[0] += 1
        sent[1] += response.content_length or 0

    app = web.Application(middlewares=[delayed])
    app.on_response_prepare.append(count)
    app.router.add_static("/", folder)
    web.run_app(app, sock=listener, print=None, access_log=None)


def read_epoch(path, ranks, rank):
    loader = sw.open(path, workers=1).shard(ranks, rank).shuffle(run=RUN)
    for _ in loader.random_resized_crop(224).batch(64).prefetch(2):
        pass


def compare(folder, options):
    def epoch(path):
        """Seconds from `open` to the last rank's last batch."""
        start = time.perf_counter()
        list(ranks.map(functools.partial(read_epoch, path, options.ranks), range(options.ranks)))
        return time.perf_counter() - start

    used = sum(len(image) for batch in sw.open(folder, decode=False).batch(64) for image in batch["image"])
    context = multiprocessing.get_context("spawn")
    sent = context.Array("q", 2)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ProcessPoolExecutor(options.ranks, context) as ranks,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = context.Process(
            target=serve, args=(listener, folder, options.delay / 1000, sent), daemon=True
        )
        server.start()
        epoch(url)  # Waits for the server, starts the ranks, and loads their HTTP clients.
        sent[:] = 0, 0
        places = {"local": folder, "remote": url}
        runs = harness.alternate(
            {name: functools.partial(epoch, places[name]) for name in places}, options.rounds
        )
        server.terminate()
        server.join()

    for name, seconds in runs.items():
        print(f"  {name:<6}  {statistics.median(seconds):.2f} s an epoch")
    print(f"Remote keeps {harness.ratio(runs['local'], runs['remote'])} of the local speed.")
    requests, fetched = (total / options.rounds for total in sent)
    print(f"An epoch makes {requests:.0f} requests, for {fetched / used:.3f} times the bytes of its images.")


def main():
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--delay", type=float, default=20, help="milliseconds added to each request")
    parser.add_argument("--ranks", type=int, default=4)
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        source = corpus.repeated(options.photos, folder / "photos", options.count)
        harness.measure(harness.build_command(source, folder, "--resize", 256, "--shard-size", "64MB"))
        print(
            f"{options.count:,} photos of 256 pixels, {options.ranks} ranks, {options.delay:g} ms a request"
        )
        compare(str(folder / "bench/1.0.0"), options)


if __name__ == "__main__":
    main()
