from deploy import stubs


def test_the_generated_files_are_current(tmp_path):
    stubs.generate(tmp_path)
    fresh = {p.relative_to(tmp_path): p.read_text() for p in tmp_path.rglob("etcd_*")}
    assert len(fresh) == 3
    committed = {path: (stubs.ROOT / path).read_text() for path in fresh}
    assert committed == fresh, "Run `./dev python -m deploy.stubs`."
