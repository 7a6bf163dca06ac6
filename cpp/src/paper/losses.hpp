#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/paper.hpp"
#include "runtime/bits.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {

/// The log-likelihood that a count loses even under its own mean. Summed over cells, it bounds
/// what a gene can gain from any clustering, so that most genes need no closer look.
class LeastLosses {
 public:
  static constexpr double unit = 0x1p-16;

  LeastLosses() : table_{0} {
    constexpr double r = kernels::Paper::r;
    const auto last = bit_cast<std::uint32_t>(std::numeric_limits<float>::infinity());
    for (std::uint32_t bits = step; bits <= last; bits += step) {
      const double x = std::min(bit_cast<float>(bits), 1e9F);
      const double loss = x * portable::log(1 + r / x) + r * portable::log(1 + x / r);
      table_.push_back(static_cast<std::int32_t>(loss / unit));
    }
  }

  /// In units, rounded down.
  [[nodiscard]] std::int32_t operator()(float count) const {
    return table_[bit_cast<std::uint32_t>(count) / step];
  }

 private:
  /// Counts are tabulated by their exponent and six more bits.
  static constexpr std::uint32_t step = 1U << 17U;

  std::vector<std::int32_t> table_;
};

}  // namespace neurocensus::paper
