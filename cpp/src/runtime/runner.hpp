#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "neurocensus/execution.hpp"

namespace neurocensus {

/// Runs loops on the threads of an `Execution`, and relays progress and cancellation.
///
/// Results stay independent of the thread count as long as work is cut by the size of the data
/// and combined in index order.
class Runner {
 public:
  explicit Runner(Execution execution);

  [[nodiscard]] int num_threads() const { return execution_.num_threads; }
  [[nodiscard]] InstructionSet instruction_set() const { return execution_.instruction_set; }

  /// Calls `body(item, thread)` for each item in [0, count), with `thread < num_threads()` for
  /// indexing scratch space. The first exception is rethrown after the loop. A loop inside
  /// another runs serially, as thread 0.
  void for_each(std::int64_t count, const std::function<void(std::int64_t, int)>& body) const;

  /// Calls `body(begin, end, thread)` for consecutive ranges of `step` items.
  template <class Body>
  void for_ranges(std::int64_t count, std::int64_t step, const Body& body) const {
    for_each((count + step - 1) / step, [&](std::int64_t range, int thread) {
      body(range * step, std::min(count, (range + 1) * step), thread);
    });
  }

  /// Throws if the caller has cancelled. Cheap; call it from any thread within long items.
  void poll() const;

  /// Resizes a vector in steps, with a poll between them: clearing a gigabyte can take seconds.
  template <class Vector>
  void resize(Vector& vector, std::size_t size) const {
    constexpr std::size_t step = 1U << 20U;
    vector.reserve(size);
    claim_pages(vector.data(), size * sizeof(vector[0]));
    while (vector.size() != size) {
      poll();
      vector.resize(std::min(size, vector.size() + step));
    }
  }

  /// Does nothing on threads other than the caller's.
  void report(const std::string& stage, std::int64_t done, std::int64_t total) const;

  /// The execution for a call made on this runner's behalf, from any of its threads.
  [[nodiscard]] Execution nested() const;

 private:
  /// Has the system, if it can, back fresh memory with huge pages, on all threads. For arrays of
  /// many megabytes that saves most of the cost of first touching them, and of jumping about.
  void claim_pages(void* data, std::size_t bytes) const;

  Execution execution_;
  std::thread::id caller_ = std::this_thread::get_id();
  mutable std::chrono::steady_clock::time_point next_poll_;
  mutable std::atomic<bool> failed_{false};
  mutable std::atomic<bool> in_loop_{false};
};

}  // namespace neurocensus
