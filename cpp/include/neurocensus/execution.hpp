#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace neurocensus {

/// Vector instructions used by the kernels. `baseline` is SSE2 on x86-64 and NEON on Arm.
enum class InstructionSet : std::uint8_t { best, baseline, avx2, avx512 };

/// The instruction sets this processor can run, slowest first.
[[nodiscard]] std::vector<InstructionSet> supported_instruction_sets();

struct Progress {
  std::string stage;
  std::int64_t done = 0;
  std::int64_t total = 0;  ///< 0 when unknown.
};

/// How a computation runs. Nothing here changes its result.
///
/// Both callbacks run on the calling thread only. An exception they throw ends the computation
/// and reaches the caller.
struct Execution {
  int num_threads = 0;  ///< 0 follows the OpenMP limit.
  InstructionSet instruction_set = InstructionSet::best;
  std::function<void(const Progress&)> progress;
  std::function<bool()> cancelled;  ///< Polled about every 20 ms; true throws `Cancelled`.
};

class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("cancelled") {}
};

}  // namespace neurocensus
