#include "kernels/paper.hpp"

#include "kernels/simd.hpp"

namespace neurocensus::kernels {
namespace {

static_assert(Paper::block_cells == num_lanes);
using Bits = std::uint64_t __attribute__((vector_size(vector_bytes)));

/// ln(top/bottom) for positive normal numbers, to about 1e-14, with a single division.
inline Doubles log_ratio(Doubles top, Doubles bottom) {
  // The difference of the bit patterns is log2 of the ratio to within 0.09. Round it to e; then
  // z = (top - 2^e bottom)/(top + 2^e bottom) is under 0.21, and the result is e ln 2 + 2 atanh z.
  constexpr std::uint64_t bias = 2048;
  const Bits biased =
      (bit_cast<Bits>(top) - bit_cast<Bits>(bottom) + (bias << 52U) + (1ULL << 51U)) >> 52U;
  const auto scaled = bit_cast<Doubles>(bit_cast<Bits>(bottom) + ((biased - bias) << 52U));
  const Doubles exponent = bit_cast<Doubles>(biased | 0x4330000000000000ULL) - (0x1p52 + bias);
  const Doubles z = (top - scaled) / (top + scaled);
  const Doubles w = z * z;
  const Doubles w2 = w * w;
  const Doubles low = (2.0 + w * (2.0 / 3)) + w2 * (2.0 / 5 + w * (2.0 / 7));
  const Doubles high =
      (2.0 / 9 + w * (2.0 / 11)) + w2 * (2.0 / 13 + w * (2.0 / 15 + w * (2.0 / 17)));
  return exponent * 0.6931471805599453 + z * (low + w2 * w2 * high);
}

inline Doubles likelihood(Doubles sum, Doubles cells) {
  const Doubles counts = sum + Paper::prior_counts;
  const Doubles size = Paper::r * (cells + Paper::prior_cells);
  return sum * log_ratio(counts, counts + size) + Paper::r * cells * log_ratio(size, counts + size);
}

/// Stores `function(at)` for each vector of results, where `at(array)` loads the matching inputs.
template <class Function>
inline void transform(std::int64_t size, double* result, const Function& function) {
  std::int64_t i = 0;
  for (; i + double_width <= size; i += double_width) {
    store(result + i, function([i](const double* array) { return load<Doubles>(array + i); }));
  }
  if (i == size) return;
  const Doubles tail = function([&](const double* array) {
    Doubles vector = {};
    for (int lane = 0; lane < size - i; ++lane) vector[lane] = array[i + lane];
    return vector;
  });
  for (int lane = 0; lane < size - i; ++lane) result[i + lane] = tail[lane];
}

void update_likelihoods(const double* sums, double num_cells, std::int64_t size,
                        double* likelihoods, double* totals) {
  // Multiples of 2^-16 add exactly, so a total over clusters can be updated a cluster at a time.
  constexpr double rounder = 0x1.8p36;
  transform(size, totals, [&](const auto& at) { return at(totals) - at(likelihoods); });
  transform(size, likelihoods, [&](const auto& at) {
    return (likelihood(at(sums), Doubles{} + num_cells) + rounder) - rounder;
  });
  transform(size, totals, [&](const auto& at) { return at(totals) + at(likelihoods); });
}

void split_likelihoods(const double* sums, const double* cells, double total, double total_cells,
                       std::int64_t size, double* result) {
  transform(size, result, [=](const auto& at) {
    return likelihood(at(sums), at(cells)) + likelihood(total - at(sums), total_cells - at(cells));
  });
}

void split_gains(const double* sums, double cells, const double* totals, double total_cells,
                 const double* baselines, std::int64_t size, double* result) {
  transform(size, result, [=](const auto& at) {
    return likelihood(at(sums), Doubles{} + cells) +
           likelihood(at(totals) - at(sums), Doubles{} + (total_cells - cells)) - at(baselines);
  });
}

void log_terms(const double* sums, double num_cells, std::int64_t size, double* log_p,
               double* zero_terms) {
  const Doubles cells = Doubles{} + Paper::r * (num_cells + Paper::prior_cells);
  transform(size, log_p, [&](const auto& at) {
    const Doubles counts = at(sums) + Paper::prior_counts;
    return log_ratio(counts, counts + cells);
  });
  transform(size, zero_terms, [&](const auto& at) {
    return Paper::r * log_ratio(cells, at(sums) + Paper::prior_counts + cells);
  });
}

void raise_to(const double* values, std::int64_t size, double* maxima) {
  transform(size, maxima,
            [&](const auto& at) { return at(values) > at(maxima) ? at(values) : at(maxima); });
}

/// Enters one cluster among the leaders of the cells from `lane` on.
inline void enter(Floats score, std::int32_t cluster, int lane, Paper::Leaders* leaders) {
  Ints label = Ints{} + cluster;
  for (int rank = 0; rank < 2; ++rank) {
    const auto old_score = load<Floats>(leaders->scores[rank] + lane);
    const auto old_label = load<Ints>(leaders->labels[rank] + lane);
    const Ints earlier = label < old_label ? Ints{} + 1 : Ints{};
    const Ints lead = score == old_score ? earlier : (score > old_score ? Ints{} + 1 : Ints{});
    store(leaders->scores[rank] + lane, lead > 0 ? score : old_score);
    store(leaders->labels[rank] + lane, lead > 0 ? label : old_label);
    score = lead > 0 ? old_score : score;
    label = lead > 0 ? old_label : label;
  }
  const auto bound = load<Floats>(leaders->bounds + lane);
  store(leaders->bounds + lane, score > bound ? score : bound);
}

/// A pass keeps this many vectors of cells, for this many clusters, in registers.
constexpr int pass_vectors = vectors_per_lanes == 1 ? 1 : 2;
constexpr int pass_clusters = pass_vectors == 1 ? 8 : 6;

/// Scores `Count` clusters at a time, and then the rest in one pass.
template <int Count>
void score_block(const float* block, const std::int32_t* slots, std::int64_t num_genes,
                 const Paper::Terms* clusters, std::int64_t num_clusters, Paper::Leaders* leaders) {
  for (; num_clusters >= Count; num_clusters -= Count, clusters += Count) {
    for (int lane = 0; lane < num_lanes; lane += pass_vectors * float_width) {
      Floats scores[Count][pass_vectors] = {};
      for (std::int64_t i = 0; i < num_genes; ++i) {
        const float* counts = block + std::int64_t{slots[i]} * num_lanes + lane;
#pragma GCC unroll 8
        for (int k = 0; k < Count; ++k) {
          for (int v = 0; v < pass_vectors; ++v) {
            scores[k][v] += load<Floats>(counts + v * float_width) * clusters[k].slopes[i];
          }
        }
      }
      for (int k = 0; k < Count; ++k) {
        for (int v = 0; v < pass_vectors; ++v) {
          enter(scores[k][v] + clusters[k].offset, clusters[k].label, lane + v * float_width,
                leaders);
        }
      }
    }
  }
  if constexpr (Count > 1) {
    score_block<Count - 1>(block, slots, num_genes, clusters, num_clusters, leaders);
  }
}

}  // namespace

template <InstructionSet>
Paper Paper::make() {
  return {kernels::update_likelihoods, kernels::split_likelihoods,
          kernels::split_gains,        kernels::log_terms,
          kernels::raise_to,           kernels::score_block<pass_clusters>};
}

template Paper Paper::make<compiled_set>();

}  // namespace neurocensus::kernels
