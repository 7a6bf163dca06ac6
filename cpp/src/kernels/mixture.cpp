#include "kernels/mixture.hpp"

#include "kernels/runs.hpp"

namespace neurocensus::kernels {
namespace {

static_assert(panel_width == num_lanes);
using Panel = Floats[vectors_per_lanes];
using Pair = double __attribute__((vector_size(16)));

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

inline Floats panel_row(const float* panel, std::int64_t row, int part) {
  return load<Floats>(panel + row * panel_width + part * float_width);
}

inline void add_to_doubles(const Panel& sums, double sign, double* totals) {
  for (int k = 0; k < panel_width; ++k) totals[k] += sign * sums[k / float_width][k % float_width];
}

float weighted_sum(const float* weights, const std::int32_t* indices, const float* values,
                   std::int64_t size) {
  double total = 0;
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    float found[run_length];
    look_up(weights, indices + begin, count, found);
    total += sum_terms(count, [&](std::int64_t i) {
      return load_some<Floats>(found + i, count - i, 0.0F) *
             load_some<Floats>(values + begin + i, count - i, 0.0F);
    });
  });
  return static_cast<float>(total);
}

void tally_row(double* sums, const std::int32_t* indices, const float* values, std::int64_t size,
               double inverse_depth, double sign) {
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    double terms[2 * run_length];
    for (std::int64_t i = 0; i < count; ++i) {
      // Adding and subtracting these rounds to multiples of 2^-16 and 2^-24.
      const double value = values[begin + i];
      terms[2 * i] = sign * ((value + 0x1p36) - 0x1p36);
      terms[2 * i + 1] = sign * ((value * (value - 1) * inverse_depth + 0x1p28) - 0x1p28);
    }
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      double* target = sums + 2 * std::int64_t{indices[begin + i]};
      store(target, load<Pair>(target) + load<Pair>(terms + 2 * i));
    }
  });
}

std::int64_t select_entries(const std::int32_t* slots, std::int32_t first, std::int32_t count,
                            const std::int32_t* indices, const float* values, std::int64_t size,
                            std::int32_t* kept_indices, float* kept_values) {
  std::int64_t kept = 0;
  for_runs(size, [&](std::int64_t begin, std::int64_t length) {
    std::int32_t found[run_length];
    look_up(slots, indices + begin, length, found);
    for (std::int64_t i = 0; i < length; ++i) found[i] -= first;
    kept += compress(found, values + begin, length, kept_indices + kept, kept_values + kept,
                     [count](auto slot, auto, auto) { return (slot >= 0) & (slot < count); });
  });
  return kept;
}

template <class Exposure>
inline void add_count_terms(const float* panel, const Exposure& exposure,
                            const std::int32_t* indices, const float* values, std::int64_t size,
                            double* scores) {
  const auto term = [&](std::int32_t g, int v) { return panel_row(panel, g, v) + exposure(g); };
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    // Most counts are 1. Four of those share a logarithm: ln a + ln b = ln ab.
    const Run ones(indices + begin, values + begin, count,
                   [](auto, auto x, auto) { return x == 1.0F; });
    const Run others(indices + begin, values + begin, count,
                     [](auto, auto x, auto) { return x != 1.0F; });
    // A short loop of loads alone keeps many cache misses in flight; the logarithms come after.
    Panel terms[run_length];
    float powers[run_length];
    std::int64_t num_terms = 0;
    const auto add = [&](float power, const auto& value) {
      for (int v = 0; v < vectors_per_lanes; ++v) terms[num_terms][v] = value(v);
      powers[num_terms++] = power;
    };
    const std::int32_t* g = ones.indices;
    for (; g + 4 <= ones.indices + ones.size; g += 4) {
      add(1,
          [&](int v) { return (term(g[0], v) * term(g[1], v)) * (term(g[2], v) * term(g[3], v)); });
    }
    for (; g < ones.indices + ones.size; ++g) add(1, [&](int v) { return term(*g, v); });
    for (std::int64_t i = 0; i < others.size; ++i) {
      add(others.values[i], [&](int v) { return term(others.indices[i], v); });
    }
    Panel sums = {};
    for (std::int64_t i = 0; i < num_terms; ++i) {
      for (int v = 0; v < vectors_per_lanes; ++v) sums[v] += powers[i] * log(terms[i][v]);
    }
    add_to_doubles(sums, -1, scores);
  });
}

void count_terms(const float* panel, const float* factors, float depth, const std::int32_t* indices,
                 const float* values, std::int64_t size, double* scores) {
  if (factors == nullptr) {
    add_count_terms(panel, [=](std::int32_t) { return depth; }, indices, values, size, scores);
  } else {
    add_count_terms(
        panel, [=](std::int32_t g) { return depth * factors[g]; }, indices, values, size, scores);
  }
}

void zero_terms(const float* panel, const float* factors, float depth, const float* r,
                std::int64_t num_genes, double* terms) {
  for (int k = 0; k < panel_width; ++k) terms[k] = 0;
  for_runs(num_genes, [&](std::int64_t begin, std::int64_t count) {
    Panel sums = {};
    for (std::int64_t g = begin; g < begin + count; ++g) {
      const float exposure = factors == nullptr ? depth : depth * factors[g];
      for (int v = 0; v < vectors_per_lanes; ++v) {
        sums[v] += r[g] * log1p(exposure / panel_row(panel, g, v));
      }
    }
    add_to_doubles(sums, 1, terms);
  });
}

float excess_deviance(const float* means, const float* factors, const float* dispersions,
                      float depth, float allowance, const std::int32_t* indices,
                      const float* values, std::int64_t size) {
  const auto expect = [&](const Run& run, float* expected) {
    look_up(means, run.indices, run.size, expected);
    for (std::int64_t i = 0; i < run.size; ++i) expected[i] *= depth;
    for (std::int64_t i = 0; factors != nullptr && i < run.size; ++i) {
      expected[i] *= factors[run.indices[i]];
    }
  };
  float total = 0;
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    float expected[run_length];
    const Run many(indices + begin, values + begin, count,
                   [](auto, auto x, auto) { return x > 1.0F; });
    expect(many, expected);
    // Above the mean, the half-deviance is at most half of Poisson's chi-squared.
    const Run high(many.indices, many.values, many.size, [&](auto, auto x, std::int64_t i) {
      const auto mean = load<decltype(x)>(expected + i);
      return (x > mean) & ((x - mean) * (x - mean) > 2 * allowance * mean);
    });
    float spreads[run_length];
    expect(high, expected);
    look_up(dispersions, high.indices, high.size, spreads);
    total += sum_terms(high.size, [&](std::int64_t i) {
      const auto at = [&](const float* array) {
        return load_some<Floats>(array + i, high.size - i, 1.0F);
      };
      return max(half_deviance(at(high.values), at(expected), 1.0F / at(spreads)) - allowance,
                 Floats{});
    });
  });
  return total;
}

void census(const std::int32_t* kinds, const std::int32_t* indices, const float* values,
            std::int64_t size, float* totals) {
  totals[0] = totals[1] = totals[2] = 0;
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    std::int32_t found[run_length];
    look_up(kinds, indices + begin, count, found);
    const auto kind = [&](std::int64_t i) { return load_some<Ints>(found + i, count - i, 0); };
    const auto value = [&](std::int64_t i) {
      return load_some<Floats>(values + begin + i, count - i, 0.0F);
    };
    totals[0] +=
        sum_terms(count, [&](std::int64_t i) { return kind(i) != 0 ? value(i) : Floats{}; });
    totals[1] +=
        sum_terms(count, [&](std::int64_t i) { return kind(i) == 1 ? value(i) : Floats{}; });
    totals[2] +=
        sum_terms(count, [&](std::int64_t i) { return kind(i) != 0 ? Floats{} + 1.0F : Floats{}; });
  });
}

/// A group's sum of counts is taken as negative binomial, with the right mean and variance.
struct GroupSum {
  Floats count;
  Floats exposure;
  Floats inverse_r;

  GroupSum(const GroupView& group, std::int64_t g, std::int64_t left, Floats dispersion)
      : count(load_some<Floats>(group.counts + g, left, 0.0F)),
        exposure(load_some<Floats>(group.exposures + g, left, 1.0F)),
        inverse_r(dispersion * (group.spread / exposure)) {}
};

void split_gains(GroupView first, GroupView second, const float* dispersions,
                 std::int64_t num_genes, float* gains) {
  for (std::int64_t g = 0; g < num_genes; g += float_width) {
    const std::int64_t left = num_genes - g;
    const auto dispersion = load_some<Floats>(dispersions + g, left, 1.0F);
    const GroupSum a(first, g, left, dispersion);
    const GroupSum b(second, g, left, dispersion);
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
  return {kernels::weighted_sum, kernels::tally_row,   kernels::select_entries,
          kernels::count_terms,  kernels::zero_terms,  kernels::excess_deviance,
          kernels::census,       kernels::split_gains, kernels::shrink_means,
          kernels::log_p,        kernels::divergence};
}

template Mixture Mixture::make<compiled_set>();

}  // namespace neurocensus::kernels
