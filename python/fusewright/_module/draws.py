import threading

import torch

DRAWING = threading.Lock()
DROPOUT_BLOCK = 256


def reserve_draws(counts: list[int], device: torch.device) -> list[torch.Tensor]:
    """Moves PyTorch's generator on as its dropout kernel would for tensors of these sizes, one after another.

    For each it gives the seed, the first counter and that kernel's number of threads.
    """
    properties = torch.cuda.get_device_properties(device)
    most_blocks = properties.multi_processor_count * (
        properties.max_threads_per_multi_processor // DROPOUT_BLOCK
    )
    with torch.cuda.device(device):
        if torch.cuda.is_current_stream_capturing():
            # The host cannot see the generator of a replay, so each replay draws a seed on the device.
            states = torch.empty(len(counts), 4, dtype=torch.int64, device=device).random_()
            states[:, 1].zero_()
            states[:, 2].fill_(most_blocks * DROPOUT_BLOCK)
            return list(states)
    generator, rows = torch.cuda.default_generators[device.index], []
    with DRAWING:
        seed, offset = generator.initial_seed(), generator.get_offset()
        for count in counts:
            threads = DROPOUT_BLOCK * max(min(most_blocks, -(-count // DROPOUT_BLOCK)), 1)
            rows.append((seed - (seed >> 63 << 64), offset // 4, threads, 0))
            offset += 4 * -(-count // (4 * threads))
        generator.set_offset(offset)
    return list(torch.tensor(rows, device="cpu").to(device, non_blocking=True))
