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

void likelihoods(const double* sums, double num_cells, std::int64_t size, double* result) {
  transform(size, result,
            [&](const auto& at) { return likelihood(at(sums), Doubles{} + num_cells); });
}

void split_likelihoods(const double* sums, const double* cells, const double* totals,
                       double total_cells, std::int64_t size, double* result) {
  transform(size, result, [&](const auto& at) {
    return likelihood(at(sums), at(cells)) +
           likelihood(at(totals) - at(sums), total_cells - at(cells));
  });
}

void assign_block(const float* block, const std::int32_t* slots, std::int64_t num_genes,
                  const float* slopes, const float* offsets, std::int32_t num_clusters,
                  std::int32_t* best, std::int32_t* second, float* margins) {
  constexpr int step = Paper::cluster_step;
  for (int lane = 0; lane < num_lanes; lane += float_width) {
    Floats top = Floats{} - __builtin_inff();
    Floats next = top;
    Ints top_label = Ints{} - 1;
    Ints next_label = top_label;
    for (std::int32_t first = 0; first < num_clusters; first += step) {
      Floats scores[step] = {};
      const float* slope = slopes + first * num_genes;
      for (std::int64_t i = 0; i < num_genes; ++i, slope += step) {
        const auto counts =
            load<Floats>(block + static_cast<std::int64_t>(slots[i]) * num_lanes + lane);
        for (int k = 0; k < step; ++k) scores[k] += counts * slope[k];
      }
      for (int k = 0; k < step; ++k) {
        const Floats score = scores[k] + offsets[first + k];
        const Ints label = Ints{} + (first + k);
        next_label = score > top ? top_label : (score > next ? label : next_label);
        next = score > top ? top : (score > next ? score : next);
        top_label = score > top ? label : top_label;
        top = score > top ? score : top;
      }
    }
    store(best + lane, top_label);
    store(second + lane, next_label);
    store(margins + lane, top - next);
  }
}

}  // namespace

template <InstructionSet>
Paper Paper::make() {
  return {kernels::likelihoods, kernels::split_likelihoods, kernels::assign_block};
}

template Paper Paper::make<compiled_set>();

}  // namespace neurocensus::kernels
