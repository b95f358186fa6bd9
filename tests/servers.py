"""Object stores on loopback, with settings that keep their clients from looking anywhere else."""

import itertools
import logging
import re
import threading
from contextlib import contextmanager

import pytest

SECRET, KEY = "dummy-secret-4f9a", "AKIADUMMYKEY4F9A"
DENIAL = f"<Error><Code>AccessDenied</Code><Message>{KEY} and {SECRET}</Message></Error>"


@contextmanager
def serving(application):
    server = pytest.importorskip("werkzeug.serving").make_server("127.0.0.1", 0, application, True)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


class S3:
    """moto's server with a bucket named `bucket`. It denies requests that match `denied`."""

    def __init__(self):
        pytest.importorskip("flask_cors")
        self._app = pytest.importorskip("moto.server").create_backend_app("s3")
        self._backend = pytest.importorskip("moto.s3.models").s3_backends["123456789012"]["aws"]
        self._turn, self.denied = threading.Lock(), None
        self._backend.reset()
        self._backend.create_bucket("bucket", "us-east-1")

    def __call__(self, environ, start_response):
        if self.denied and re.match(self.denied, "{REQUEST_METHOD} {PATH_INFO}".format(**environ)):
            start_response("403 Forbidden", [])
            return [DENIAL.encode()]
        with self._turn:  # moto's objects are not safe in threads
            return list(self._app(environ, start_response))

    def put(self, key, content):
        with self._turn:
            self._backend.put_object("bucket", key, content)

    def files(self, prefix):
        with self._turn:
            keys = self._backend.get_bucket("bucket").keys
            own = (key for key in keys if key.startswith(f"{prefix}/"))
            return {key.removeprefix(f"{prefix}/"): keys[key].value for key in own}


@contextmanager
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("AWS_SESSION_TOKEN", raising=False)
        patch.delenv("AWS_PROFILE", raising=False)
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "*")
        with serving(server := S3()) as endpoint:
            patch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
            yield server


@contextmanager
def google_server():
    """As much of Google's JSON interface as tensorstore uses. Yields the objects by name.

    It refuses to list the prefix `unlisted`.
    """
    flask = pytest.importorskip("flask")
    app, objects, versions, count = flask.Flask("gcs"), {}, {}, itertools.count(1)
    request = flask.request

    for code in (403, 404, 412):
        app.register_error_handler(code, lambda error: ({"error": {"message": "no"}}, error.code))

    def check(name):
        if request.args.get("ifGenerationMatch") not in (None, versions.get(name, "0")):
            flask.abort(412)

    @app.get("/storage/v1/b/bucket/o")
    def listing():
        first, end = request.args["startOffset"], request.args["endOffset"]
        if first.startswith("unlisted/"):
            flask.abort(403)
        return {"items": [{"name": name} for name in sorted(objects) if first <= name < end]}

    @app.post("/upload/storage/v1/b/bucket/o")
    def upload():
        check(name := request.args["name"])
        objects[name], versions[name] = request.get_data(), str(next(count))
        return {"name": name, "generation": versions[name]}

    @app.route("/storage/v1/b/bucket/o/<path:name>", methods=["GET", "DELETE"])
    def one(name):
        if name not in objects:
            flask.abort(404)
        check(name)
        if request.method == "DELETE":
            del objects[name], versions[name]
            return "", 204
        version = versions.get(name, "1")
        answer = flask.Response(objects[name], headers={"x-goog-generation": version})
        return answer.make_conditional(request, True, len(objects[name]))

    with pytest.MonkeyPatch.context() as patch, serving(app) as endpoint:
        patch.setenv("TENSORSTORE_GCS_HTTP_URL", endpoint)
        patch.setenv("TENSORSTORE_GCS_HTTP_VERSION", "1")
        patch.setenv("GOOGLE_AUTH_TOKEN_FOR_TESTING", SECRET)
        patch.setenv("no_proxy", "*")
        yield objects
