from tasks.runtime.store.connection import QUEUE
from workers.celery_app.config import make_celery
from workers.celery_app.sender import Sender
from workers.systems import read_settings


def test_publishing_resumes_after_every_kind_of_redis_failure(own_redis):
    send = Sender(make_celery(read_settings({"redis_url": own_redis.url})))
    redis = own_redis.client

    def publish_twice():
        for _ in range(2):
            send("kubetend.test.run", "ticket", ["key"])

    publish_twice()
    own_redis.process.kill()
    publish_twice()
    own_redis.process.start()
    own_redis.wait()
    redis.config_set("maxmemory", 1)
    publish_twice()
    redis.config_set("maxmemory", 0)
    assert redis.llen(QUEUE) == 0

    publish_twice()
    assert redis.llen(QUEUE) == 2
