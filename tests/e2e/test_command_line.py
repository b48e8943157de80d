def test_version(fusewright):
    assert fusewright("--version").stdout.startswith("fusewright 0.")


def test_an_unknown_command_is_bad_usage(fusewright):
    assert "--help" in fusewright("frobnicate", status=2).stderr
