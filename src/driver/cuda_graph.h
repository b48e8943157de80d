#pragma once

// Cheaper ways to make many launches. A driver that lacks them still runs everything.

#include <functional>
#include <memory>

#include "driver/cuda.h"

namespace fusewright::cuda {

bool can_overlap_launches(int ordinal);
// The kernel may start before the one ahead of it in the stream has ended, and must wait for that itself.
void launch_overlapping(Function function, const LaunchShape& shape, void** arguments, Stream stream);

class Graph {
 public:
  // While `launches` runs, `stream` is replaced by one that records them. Null if the driver refuses.
  static std::unique_ptr<Graph> record(Stream& stream, const std::function<void()>& launches);

  Graph() = default;
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void launch(Stream stream) const;

 private:
  void* executable_ = nullptr;
};

}  // namespace fusewright::cuda
