"""`gs://` paths, through the real clients to an emulator of Cloud Storage on loopback."""

import json
import socket

import pytest
from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.server import create_server
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.processes import AT_SCALE, finish, read_until, slic, smoke, stage, start
from tests.samples import own_comparisons, own_posts, read_rows, write_jsonl, write_release


def with_generation(download):
    """The emulator leaves out a header that Cloud Storage sends, and TensorStore needs."""

    def handle(request, response, store, *args, **kwargs):
        download(request, response, store, *args, **kwargs)
        if response.status < 300:
            found = store.get_file_obj(request.params["bucket_name"], request.params["object_id"])
            response["x-goog-generation"] = str(found["generation"])

    return handle


@pytest.fixture(scope="module")
def cloud():
    """A bucket, and the environment that sends every client to it and to nothing else."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    server.start()
    url = f"http://127.0.0.1:{port}"
    client = storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": url})
    env = {
        "STORAGE_EMULATOR_HOST": url,
        "TENSORSTORE_GCS_HTTP_URL": url,
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "GOOGLE_APPLICATION_CREDENTIALS": "/no/credentials.json",
        "GCE_METADATA_HOST": f"127.0.0.1:{port}",
        "GCE_METADATA_IP": f"127.0.0.1:{port}",
        "GCE_METADATA_ROOT": f"127.0.0.1:{port}",
        "FSSPEC_GCS_TOKEN": "anon",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objects, "download", with_generation(objects.download))
        yield client.bucket("bucket"), env
    server.stop()


@pytest.fixture(autouse=True)
def _nothing_lands_in_the_working_directory(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("working")
    monkeypatch.chdir(folder)
    yield
    assert not list(folder.iterdir())


def upload(bucket, folder, prefix):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        bucket.blob(f"{prefix}/{path.relative_to(folder)}").upload_from_string(path.read_bytes())


def test_a_run_in_a_bucket_survives_a_kill_and_equals_a_local_one(cloud, finished):
    bucket, env = cloud
    process = start(*smoke("gs://bucket/run"), env=env)
    assert read_until(process, "  step 8, validation")
    process.kill()
    finish(process, None)
    assert "resuming from step" in slic(*smoke("gs://bucket/run"), env=env).stderr

    for name in ("results.json", "run.json"):
        assert bucket.blob(f"run/{name}").download_as_text() == (finished[0] / name).read_text()
    assert any("/tensorboard/events" in blob.name for blob in bucket.list_blobs(prefix="run/"))
    assert "working in" not in slic("run", "--gin_file=gs://bucket/run/config.gin", env=env).stderr


@pytest.mark.parametrize("kind", ["t5x", "huggingface"] if AT_SCALE else ["t5x"])
def test_models_and_files_are_read_from_and_written_to_a_bucket(cloud, finished, tmp_path, kind):
    bucket, env = cloud
    posts = write_jsonl(tmp_path / "posts.jsonl", own_posts(3))
    upload(bucket, tmp_path, "files")
    model = f"gs://bucket/{kind}"
    slic("export", f"--model={finished[0]}", f"--output={model}", f"--format={kind}", env=env)
    files = "--input=gs://bucket/files/posts.jsonl", f"--output={model}.jsonl"
    slic("score", f"--model={model}", *files, env=env)

    slic("score", f"--model={finished[0]}", f"--input={posts}", f"--output={tmp_path / 'out'}")
    rows = bucket.blob(f"{kind}.jsonl").download_as_text().splitlines()
    assert list(map(json.loads, rows)) == read_rows(tmp_path / "out")


def test_data_is_known_by_its_content_wherever_it_lies(cloud, tmp_path):
    bucket, env = cloud
    write_release(tmp_path / "data")
    write_jsonl(tmp_path / "data/own.jsonl", own_comparisons(4))
    upload(bucket, tmp_path / "data", "data")

    def prepare(data):
        flags = f"--gin.DATA_DIR={data}", f"--gin.COMPARISONS={data}/own.jsonl", "--until=prepare"
        return slic(*smoke(tmp_path / "run", *flags), env=env).stderr

    assert "train 2, validation 2, test 2" in prepare("gs://bucket/data")
    assert f"reusing {stage(tmp_path / 'run', 'prepare').name}" in prepare(tmp_path / "data")


def test_a_bucket_that_is_not_there_is_refused_in_a_line(cloud):
    (line,) = slic(*smoke("gs://absent/run"), env=cloud[1], status=1).stderr.splitlines()
    assert line.startswith("slic: error: Cannot write to gs://absent/run")
