"""Our storage layer under a server's environment. Clients read it once, so each call has its own process."""

import json

import warm_start


def with_storage(environment, code, *arguments):
    start = "import json, sys, pathlib\nfrom shardwright import storage\n"
    done = warm_start.run(start + code, arguments, environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def upload(environment, folder, url):
    code = """
from shardwright.storage.remote import concurrently
root = pathlib.Path(sys.argv[1])
files = [path for path in root.rglob("*") if path.is_file()]
send = lambda path: storage.write(f"{sys.argv[2]}/{path.relative_to(root)}", path.read_bytes())
print(len(concurrently(send, files)))
"""
    with_storage(environment, code, folder, url)
    return url


def names_under(environment, url):
    return with_storage(
        environment, "print(json.dumps([name for name, _ in storage.walk(sys.argv[1])]))", url
    )


def entries_in(environment, url):
    """The names one level down. Unlike `names_under`, it shows a folder that is empty."""
    code = "print(json.dumps(sorted(entry.name for entry in storage.list_dir(sys.argv[1]))))"
    return with_storage(environment, code, url)
