#include "kernels/mixture.hpp"

#include "kernels/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace neurocensus::kernels {
namespace {

static_assert(panel_width == num_lanes);
using Panel = Floats[vectors_per_lanes];
using Pair = double __attribute__((vector_size(16)));

/// Loads `count` values, or a whole vector if there are more, padding with `fill`.
template <class Vector, class T>
inline Vector load_some(const T* source, std::int64_t count, T fill) {
  if (count >= float_width) return load<Vector>(source);
  Vector vector = Vector{} + fill;
  for (int lane = 0; lane < count; ++lane) vector[lane] = source[lane];
  return vector;
}

inline void store_some(float* target, std::int64_t count, Floats vector) {
  if (count >= float_width) return store(target, vector);
  for (int lane = 0; lane < count; ++lane) target[lane] = vector[lane];
}

template <class Vector, class T>
inline Vector gather(const T* table, Ints indices) {
  Vector vector;
  for (int lane = 0; lane < float_width; ++lane) vector[lane] = table[indices[lane]];
  return vector;
}

inline Floats max(Floats a, Floats b) { return a > b ? a : b; }

inline Floats sqrt(Floats x) {
  for (int lane = 0; lane < float_width; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

/// ln(1 + y), accurate for small y.
inline Floats log1p(Floats y) {
  const Floats sum = max(1.0F + y, Floats{} + 1e-30F);
  return log(sum) + (sum > 0.5F ? (y - (sum - 1.0F)) / sum : Floats{});
}

/// Log-likelihood of a negative binomial count at a mean equal to itself, less that at `mean`.
inline Floats half_deviance(Floats count, Floats mean, Floats r) {
  const Floats excess = count - mean;
  return count * log1p(excess / mean) - (count + r) * log1p(excess / (mean + r));
}

/// Sums `term(position)`, a vector of the terms from `position` on, in fixed lanes.
template <class Term>
inline float sum_terms(std::int64_t size, const Term& term) {
  Panel sums = {};
  for (std::int64_t i = 0; i < size; i += num_lanes) {
    for (int v = 0; v < vectors_per_lanes; ++v) {
      if (i + v * float_width < size) sums[v] += term(i + v * float_width);
    }
  }
  return sum_lanes(sums);
}

inline Floats panel_row(const float* panel, std::int64_t row, int part) {
  return load<Floats>(panel + row * panel_width + part * float_width);
}

inline void add_to_doubles(const Panel& sums, double sign, double* totals) {
  for (int k = 0; k < panel_width; ++k) totals[k] += sign * sums[k / float_width][k % float_width];
}

float weighted_sum(const float* weights, const std::int32_t* indices, const float* values,
                   std::int64_t size) {
  return sum_terms(size, [&](std::int64_t i) {
    return gather<Floats>(weights, load_some<Ints>(indices + i, size - i, 0)) *
           load_some<Floats>(values + i, size - i, 0.0F);
  });
}

void tally_row(double* sums, const std::int32_t* indices, const float* values, std::int64_t size,
               double inverse_depth, double sign) {
  // Adding and subtracting these rounds to multiples of 2^-16 and 2^-24.
  const Pair rounder = {0x1p36, 0x1p28};
  for (std::int64_t i = 0; i < size; ++i) {
    const double value = values[i];
    const Pair terms = (Pair{value, value * (value - 1) * inverse_depth} + rounder) - rounder;
    double* target = sums + 2 * static_cast<std::int64_t>(indices[i]);
    store(target, load<Pair>(target) + terms * sign);
  }
}

std::int64_t select_entries(const std::int32_t* slots, std::int32_t first, std::int32_t count,
                            const std::int32_t* indices, const float* values, std::int64_t size,
                            std::int32_t* kept_indices, float* kept_values) {
  std::int64_t kept = 0;
  std::int64_t i = 0;
#ifdef __AVX512F__
  for (; i + float_width <= size; i += float_width) {
    const auto slot = bit_cast<__m512i>(gather<Ints>(slots, load<Ints>(indices + i)) - first);
    const __mmask16 keep = _mm512_cmplt_epu32_mask(slot, _mm512_set1_epi32(count));
    store(kept_values + kept, _mm512_maskz_compress_ps(keep, _mm512_loadu_ps(values + i)));
    store(kept_indices + kept, _mm512_maskz_compress_epi32(keep, slot));
    kept += __builtin_popcount(keep);
  }
#endif
  for (; i < size; ++i) {
    const std::int32_t slot = slots[indices[i]] - first;
    kept_values[kept] = values[i];
    kept_indices[kept] = slot;
    kept += static_cast<std::uint32_t>(slot) < static_cast<std::uint32_t>(count) ? 1 : 0;
  }
  return kept;
}

/// Single-precision sums pass to double precision after this many terms.
constexpr std::int64_t run_length = 256;

void count_terms(const float* panel, const float* factors, float depth, const std::int32_t* indices,
                 const float* values, std::int64_t size, double* scores) {
  for (std::int64_t begin = 0; begin < size; begin += run_length) {
    const std::int64_t end = begin + run_length < size ? begin + run_length : size;
    const auto term = [&](std::int64_t i, int v) {
      return panel_row(panel, indices[i], v) + depth * factors[indices[i]];
    };
    // Most counts are 1. Four of those share a logarithm: ln a + ln b = ln ab.
    std::int32_t ones[run_length];
    std::int32_t others[run_length];
    int num_ones = 0;
    int num_others = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      ones[num_ones] = others[num_others] = static_cast<std::int32_t>(i);
      const int is_one = values[i] == 1.0F ? 1 : 0;
      num_ones += is_one;
      num_others += 1 - is_one;
    }
    while (num_ones % 4 != 0) others[num_others++] = ones[--num_ones];
    Panel sums = {};
    for (const std::int32_t* i = ones; i < ones + num_ones; i += 4) {
      for (int v = 0; v < vectors_per_lanes; ++v) {
        sums[v] += log((term(i[0], v) * term(i[1], v)) * (term(i[2], v) * term(i[3], v)));
      }
    }
    for (const std::int32_t* i = others; i < others + num_others; ++i) {
      for (int v = 0; v < vectors_per_lanes; ++v) sums[v] += values[*i] * log(term(*i, v));
    }
    add_to_doubles(sums, -1, scores);
  }
}

void zero_terms(const float* panel, const float* factors, float depth, const float* r,
                std::int64_t num_genes, double* terms) {
  for (int k = 0; k < panel_width; ++k) terms[k] = 0;
  for (std::int64_t begin = 0; begin < num_genes; begin += run_length) {
    Panel sums = {};
    for (std::int64_t g = begin; g < begin + run_length && g < num_genes; ++g) {
      for (int v = 0; v < vectors_per_lanes; ++v) {
        sums[v] += r[g] * log1p(depth * factors[g] / panel_row(panel, g, v));
      }
    }
    add_to_doubles(sums, 1, terms);
  }
}

float excess_deviance(const float* means, const float* factors, const float* dispersions,
                      float depth, float allowance, const std::int32_t* indices,
                      const float* values, std::int64_t size) {
  float total = 0;
  for (std::int64_t begin = 0; begin < size; begin += run_length) {
    std::int32_t genes[run_length];
    float counts[run_length];
    int kept = 0;
    for (std::int64_t i = begin; i < begin + run_length && i < size; ++i) {
      genes[kept] = indices[i];
      counts[kept] = values[i];
      kept += values[i] > 1.0F ? 1 : 0;
    }
    total += sum_terms(kept, [&](std::int64_t i) {
      const auto gene = load_some<Ints>(genes + i, kept - i, genes[0]);
      const auto count = load_some<Floats>(counts + i, kept - i, 0.0F);
      Floats mean = depth * gather<Floats>(means, gene);
      if (factors != nullptr) mean *= gather<Floats>(factors, gene);
      const Floats excess =
          half_deviance(count, mean, 1.0F / gather<Floats>(dispersions, gene)) - allowance;
      return ((count > mean) & (excess > 0.0F)) != 0 ? excess : Floats{};
    });
  }
  return total;
}

void multiply_row(const float* panel, const std::int32_t* indices, const float* values,
                  std::int64_t size, float* product) {
  Panel even = {};
  Panel odd = {};
  for (std::int64_t i = 0; i + 1 < size; i += 2) {
    for (int v = 0; v < vectors_per_lanes; ++v) {
      even[v] += values[i] * panel_row(panel, indices[i], v);
      odd[v] += values[i + 1] * panel_row(panel, indices[i + 1], v);
    }
  }
  for (int v = 0; v < vectors_per_lanes; ++v) {
    if (size % 2 == 1) even[v] += values[size - 1] * panel_row(panel, indices[size - 1], v);
    store(product + v * float_width, even[v] + odd[v]);
  }
}

void add_outer_product(float* panel, const std::int32_t* indices, const float* values,
                       std::int64_t size, const float* vector) {
  Panel parts;
  std::memcpy(parts, vector, sizeof parts);
  for (std::int64_t i = 0; i < size; ++i) {
    const float value = values[i];
    float* row = panel + static_cast<std::int64_t>(indices[i]) * panel_width;
    for (int v = 0; v < vectors_per_lanes; ++v) {
      store(row + v * float_width, panel_row(row, 0, v) + value * parts[v]);
    }
  }
}

/// A group's sum of counts is taken as negative binomial, with the right mean and variance.
struct GroupSum {
  Floats count;
  Floats exposure;
  Floats inverse_r;

  GroupSum(const GroupView& group, std::int64_t g, std::int64_t left, Floats dispersion)
      : count(load_some<Floats>(group.counts + g, left, 0.0F)),
        exposure(load_some<Floats>(group.exposures + g, left, 1.0F)),
        inverse_r(dispersion *
                  (load_some<Floats>(group.square_exposures + g, left, 1.0F) / exposure) *
                  (group.spread / exposure)) {}
};

void split_gains(GroupView first, GroupView second, const float* dispersions, float extra,
                 std::int64_t num_genes, float* gains) {
  for (std::int64_t g = 0; g < num_genes; g += float_width) {
    const std::int64_t left = num_genes - g;
    const auto dispersion = load_some<Floats>(dispersions + g, left, 1.0F);
    GroupSum a(first, g, left, dispersion);
    GroupSum b(second, g, left, dispersion);
    a.inverse_r += extra;
    b.inverse_r += extra;
    // One reweighting step from the pooled mean towards the most likely common mean.
    Floats mean = (a.count + b.count) / (a.exposure + b.exposure);
    const Floats weight =
        (1.0F + mean * b.exposure * b.inverse_r) / (1.0F + mean * a.exposure * a.inverse_r);
    mean = (weight * a.count + b.count + 1e-6F) / (weight * a.exposure + b.exposure);
    store_some(gains + g, left,
               half_deviance(a.count, mean * a.exposure, 1.0F / a.inverse_r) +
                   half_deviance(b.count, mean * b.exposure, 1.0F / b.inverse_r));
  }
}

void shrink_means(GroupView group, const float* parent, const float* dispersions, float threshold,
                  std::int64_t num_genes, float* means, float* evidence) {
  for (std::int64_t g = 0; g < num_genes; g += float_width) {
    const std::int64_t left = num_genes - g;
    const GroupSum own(group, g, left, load_some<Floats>(dispersions + g, left, 1.0F));
    const auto prior = load_some<Floats>(parent + g, left, 1.0F);
    const Floats expected = prior * own.exposure;
    // Anscombe's square root keeps z honest for sums of a few counts.
    const Floats root = sqrt(own.count + 0.375F);
    const Floats expected_root = sqrt(expected + 0.375F);
    const Floats z2 = 4.0F * (root - expected_root) * (root - expected_root) /
                      (1.0F + root * expected_root * own.inverse_r);
    const Floats kept = threshold / max(z2, Floats{} + threshold);
    store_some(means + g, left,
               z2 > threshold ? kept * prior + (1.0F - kept) * (own.count / own.exposure) : prior);
    store_some(evidence + g, left, max(z2, load_some<Floats>(evidence + g, left, 0.0F)));
  }
}

void log_p(const float* means, const float* dispersions, std::int64_t size, float* result) {
  for (std::int64_t g = 0; g < size; g += float_width) {
    const Floats odds = load_some<Floats>(means + g, size - g, 1.0F) *
                        load_some<Floats>(dispersions + g, size - g, 1.0F);
    store_some(result + g, size - g, -log1p(1.0F / odds));
  }
}

float divergence(const float* first, const float* first_log_p, const float* second,
                 const float* second_log_p, std::int64_t size) {
  return sum_terms(size, [&](std::int64_t g) {
    const auto at = [&](const float* array) {
      return load_some<Floats>(array + g, size - g, 0.0F);
    };
    return (at(first) - at(second)) * (at(first_log_p) - at(second_log_p));
  });
}

}  // namespace

template <InstructionSet>
Mixture Mixture::make() {
  return {kernels::weighted_sum,   kernels::tally_row,
          kernels::select_entries, kernels::count_terms,
          kernels::zero_terms,     kernels::excess_deviance,
          kernels::multiply_row,   kernels::add_outer_product,
          kernels::split_gains,    kernels::shrink_means,
          kernels::log_p,          kernels::divergence};
}

template Mixture Mixture::make<compiled_set>();

}  // namespace neurocensus::kernels
