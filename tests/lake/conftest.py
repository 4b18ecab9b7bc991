import fsspec
import pytest

from tests.lake.servers import Minio


@pytest.fixture
def minio(tmp_path_factory, monkeypatch):
    """With an empty bucket, s3://lake."""
    import s3fs

    with Minio(tmp_path_factory.mktemp("minio")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        s3fs.S3FileSystem.clear_instance_cache()
        server.fs = fsspec.filesystem("s3", use_listings_cache=False)
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
