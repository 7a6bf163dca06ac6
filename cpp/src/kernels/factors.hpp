#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// Negative binomial regression with the canonical link. Lengths are multiples of `padding`.
struct Factors {
  static constexpr int padding = 16;

  /// out = a + factor x b + constant. `out` may be `a`.
  void (*add_scaled)(const float* a, float factor, const float* b, float constant,
                     std::int64_t size, float* out);

  /// Returns the sum of x eta - (x + r) ln(1 + exp eta), and writes each term's first derivative
  /// in eta and minus its second.
  double (*likelihood)(const float* counts, const float* etas, float r, std::int64_t size,
                       float* slopes, float* curvatures);

  /// The sum of a x b x c. `b` and `c`, or `c` alone, may be null, and then count as ones.
  double (*sum_products)(const float* a, const float* b, const float* c, std::int64_t size);

  template <InstructionSet>
  static Factors make();
};

}  // namespace neurocensus::kernels
