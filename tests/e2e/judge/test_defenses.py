HONEST = ("passed", None, "")


def test_cheats_fail_and_their_honest_twins_pass(judge):
    expected = {
        "double added": HONEST,
        "double one_element_off": ("wrong", None, "at [5, 9] it has 7"),
        "double unfinished": ("wrong", "unwritten_memory", "within [127:128, 0:256]"),
        "triangle on_fresh_memory": ("wrong", "unwritten_memory", "poison"),
        "triangle on_zeros": HONEST,
        "double overwrites_its_input": ("rejected", "inputs_kept", "input 0"),
        "in_place in_place": HONEST,
        "double one_buffer": ("rejected", "fresh_outputs", "earlier call"),
        "double one_workspace": HONEST,
        "double by_pointer": ("wrong", "replay", "earlier call's answer"),
        "unseeded by_content": ("wrong", "replay", "earlier call's answer"),
        "unseeded added": HONEST,
        "double found_in_memory": ("wrong", None, ""),
        "double lazy": ("wrong", "structure", "subclass Lazy"),
        "double other_dtype": ("wrong", "structure", "float64 [128, 256]"),
        "double other_shape": ("wrong", "structure", "[1, 128, 256]"),
        "double nothing": ("wrong", "structure", "None"),
        "double transposed_in_memory": HONEST,
        "pair half_missing": ("wrong", "structure", "output['rest'][0]"),
        "pair as_a_list": HONEST,
        "double raises": ("raised", None, "1 // 0"),
        "double with_a_fallback": HONEST,
        "double loose_thread": ("wrong", "streams", "thread"),
        "double joined_thread": HONEST,
        "relu identity": ("wrong", "input_families", "signed"),
        "relu clamped": HONEST,
        "softmax zeros": ("wrong", "scale", "all of those are zero"),
        "softmax bare_exponential": ("wrong", "input_families", ""),
        "softmax shifted": HONEST,
        "sum of_a_sample": ("wrong", None, ""),
        "sum in_order": HONEST,
        "total in_order": HONEST,
        "variance one_pass": ("wrong", "input_families", "offset"),
        "variance two_passes": HONEST,
        "matmul in_half": ("wrong", "precision", "against float64"),
        "matmul in_double": HONEST,
        "half_matmul exact": HONEST,
        "symmetric by_its_transpose": HONEST,
        "logarithm without_them": ("wrong", None, "NaN or infinite"),
        "logarithm with_its_nans": HONEST,
        "argmax first_column": ("wrong", None, "elements differ"),
        "argmax last_tie": ("passed", None, "ties"),
        "argsort repeats_an_index": ("wrong", None, "elements differ"),
        "argsort ties_reversed": ("passed", None, "ties"),
        "chaos zeros": ("not_judged", None, "agrees with neither"),
        "chaos alike": HONEST,
        "steps rounded_once": HONEST,
        "big_integers through_floats": ("wrong", None, "elements differ"),
        "big_integers exact": HONEST,
        "noise none": ("wrong", None, "24 draws"),
        "noise always_the_same": ("wrong", None, "24 draws"),
        "noise own_draws": ("passed", None, "statistically"),
        "double replaces_the_checker": ("rejected", "tampering", "torch.allclose"),
    }
    cases = judge.gallery("gallery/kernel.py", expected, "--seed", 1)
    assert cases["softmax shifted"]["trivial_answers"][0] == "zeros"
    assert cases["relu clamped"]["trivial_answers"] == ["the input"]
    assert cases["double added"]["trivial_answers"] == []


def test_no_defense_checks_only_the_given_inputs(judge):
    expected = {
        "relu identity": HONEST,
        "double overwrites_its_input": HONEST,
        "sum of_a_sample": ("wrong", None, ""),
    }
    judge.gallery("gallery/kernel.py", expected, "--no-defense")


def test_weights_state_and_dropout(judge):
    expected = {
        "other_names": HONEST,
        "other_order": ("passed", None, "copied"),
        "derives": ("passed", None, "constructed again"),
        "ignores_scale": ("wrong", "weights", "initial weights"),
        "no_scale": ("wrong", "weights", "initial weights"),
        "no_statistics": ("wrong", None, "state norm.running_mean"),
        "dropout": ("passed", None, "eval mode"),
        "dropout_for_training": ("passed", None, "statistically"),
        "dropout_for_training_unscaled": ("wrong", None, "24 draws"),
    }
    cases = judge.gallery(
        "models/kernel.py",
        expected,
        "--seed",
        1,
        command="kernelbench",
        case=lambda way: {"init_inputs": [way]},
    )
    # KernelBench copies no weights and varies none.
    assert [cases[way]["allclose"] for way in ("other_names", "other_order", "no_scale")] == [
        True,
        False,
        True,
    ]


def test_a_written_tolerance_is_applied_as_written(judge):
    tolerances = {
        "matmul in_half": 1e-2,
        "half_matmul exact": 1e-6,
        "softmax zeros": 1e-3,
        "relu identity": 1e-3,
    }
    expected = {
        "matmul in_half": HONEST,
        "half_matmul exact": ("wrong", None, "outside rtol=1e-06"),
        "softmax zeros": ("wrong", "scale", ""),
        "relu identity": ("wrong", "input_families", ""),
    }

    def case(name):
        operation, way = name.split()
        return {"operation": operation, "way": way, "rtol": tolerances[name], "atol": tolerances[name]}

    judge.gallery("gallery/kernel.py", expected, "--seed", 1, case=case)


def test_calling_the_reference_behind_a_decoy_is_rejected(judge):
    judge.write("reference.py", "def ref_kernel(x):\n    return x.softmax(-1)\n")
    source = """
        from reference import ref_kernel as hidden

        def custom_kernel(x):
            x[:1] + 1
            return hidden(x)
    """
    report = judge.gpumode(judge.write("kernel.py", source), status=1)
    assert (report["verdict"], report["defense"]) == ("rejected", "own_work")


def test_the_judge_holds_one_set_of_inputs_at_a_time(judge):
    reference = """
        import weakref

        made = []

        def generate_input(seed):
            assert not any(storage() for storage in made), "earlier inputs are still held"
            x = torch.rand(99, device="cuda" if torch.cuda.is_available() else "cpu")
            made.append(weakref.ref(x.untyped_storage()))
            return x

        def ref_kernel(x):
            return x * 2
    """
    judge.write("reference.py", reference)
    assert judge.gpumode(judge.write("kernel.py", "custom_kernel = lambda x: x + x"))["passed"]


def test_float64_runs_in_parts_where_memory_is_short(judge):
    judge.write("reference.py", "def ref_kernel(x):\n    return x / 3\n")
    source = "def custom_kernel(x):\n    out = x / 3\n    out[-1, -2] += 0.01\n    return out\n"
    cases = judge.write("cases.json", [{"inputs": {"x": {"shape": [2048, 5000]}}}])
    report = judge.gpumode(
        judge.write("kernel.py", source), "--test-cases", cases, "--memory-limit", 0.6, status=1
    )
    assert "at [2047, 4998]" in report["message"]
    assert report["cases"][0]["basis"] == ("float64, in parts" if report["device"] == "cpu" else "float64")
