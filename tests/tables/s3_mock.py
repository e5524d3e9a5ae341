"""An S3 server on loopback with two traits of the real one that moto lacks. Takes its port.

It refuses to copy a large object, here any under a prefix `huge/`. And an upload takes time: the
first part of one under `slow/` makes a file `stalled`, and waits until that is removed.
"""

import sys
import time
from pathlib import Path

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

TOO_LARGE = (
    b"<Error><Code>InvalidRequest</Code><Message>The specified copy source is larger than the "
    b"maximum allowable size for a copy source: 5368709120</Message></Error>"
)
moto = DomainDispatcherApplication(create_backend_app)


def application(request, respond):
    if "/huge/" in request["PATH_INFO"] and "HTTP_X_AMZ_COPY_SOURCE" in request:
        respond("400 Bad Request", [("Content-Type", "application/xml")])
        return [TOO_LARGE]
    if "/slow/" in request["PATH_INFO"] and "partNumber=1&" in request["QUERY_STRING"] + "&":
        Path("stalled").touch()
        while Path("stalled").exists():
            time.sleep(0.01)
    return moto(request, respond)


if __name__ == "__main__":
    run_simple("127.0.0.1", int(sys.argv[1]), application, threaded=True)
