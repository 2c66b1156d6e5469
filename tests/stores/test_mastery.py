import eloledger
from tests.mastery.learners import classroom


def test_mastery_is_kept_in_a_bucket_until_an_erasure(s3):
    with eloledger.open(s3, runtime="local") as engine:
        engine.submit(classroom())
        rows = eloledger.mastery(s3).rows
        assert len(eloledger.sql(s3, "FROM mastery")) == rows > len(eloledger.progress(s3, "17")) > 0
        engine.erase("17")
        assert len(eloledger.sql(s3, "FROM mastery")) == 0
        assert engine.session.setup.store.names("derived") == []
