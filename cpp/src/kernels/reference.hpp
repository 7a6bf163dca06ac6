#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// Counts on a log scale. Arrays may have any length, and outputs may be the inputs.
struct Reference {
  /// out = ln(1 + scale x).
  void (*log1p)(const float* x, float scale, std::int64_t size, float* out);

  /// out = exp(scale x) - 1.
  void (*expm1)(const float* x, float scale, std::int64_t size, float* out);

  /// The mean and variance of ln(1 + scale x), for negative binomial x with mean depth x rate.
  void (*log_moments)(const float* rates, const float* dispersions, float depth, float scale,
                      std::int64_t size, float* means, float* variances);

  float (*dot)(const float* a, const float* b, std::int64_t size);

  template <InstructionSet>
  static Reference make();
};

}  // namespace neurocensus::kernels
