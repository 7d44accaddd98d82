import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import fsspec
import pytest

from labelquorum.errors import InputError
from labelquorum.storage.remote import local


def test_brackets_in_a_url_are_no_pattern():
    store = fsspec.filesystem("memory")
    store.pipe({"/odd/y[2]/a[1].csv": b"meant", "/odd/y[2]/a1.csv": b"other", "/odd/y2/b": b""})
    assert local("memory://odd/y[2]/a[1].csv").read_bytes() == b"meant"
    assert {path.name for path in local("memory://odd/y[2]").iterdir()} == {"a[1].csv", "a1.csv"}


def test_a_signed_url_is_fetched_and_its_token_is_not_shown(tmp_path):
    (tmp_path / "items.csv").write_text("text\nhello\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://ann:secret@127.0.0.1:{server.server_port}"
        copy = local(f"{address}/items.csv?token=secret")
        with pytest.raises(InputError, match="does not exist") as refusal:
            local(f"{address}/none.csv?token=secret")
        server.shutdown()
    assert (copy.name, copy.read_text()) == ("items.csv", "text\nhello\n")
    assert "secret" not in str(refusal.value)
