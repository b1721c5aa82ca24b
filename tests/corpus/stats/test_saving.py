import hfplug


def test_a_result_saves_under_the_home_folder(gpt2, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    result = hfplug.stats(["Hello"], gpt2)
    result.save("~/stats.json")
    assert (tmp_path / "stats.json").exists() and hfplug.load_stats("~/stats.json") == result
