#include "kernels/factors.hpp"

#include "kernels/simd.hpp"

namespace neurocensus::kernels {
namespace {

static_assert(Factors::padding == num_lanes);

/// Adds up `term(i)` for each vector, moving to double precision before rounding can build up.
template <class Term>
inline double sum_terms(std::int64_t size, const Term& term) {
  constexpr std::int64_t run = 256;
  double total = 0;
  for (std::int64_t first = 0; first < size; first += run) {
    const std::int64_t last = first + run < size ? first + run : size;
    Floats sums[vectors_per_lanes] = {};
    for (std::int64_t i = first; i < last; i += num_lanes) {
      for (std::int64_t v = 0; v < vectors_per_lanes; ++v) sums[v] += term(i + v * float_width);
    }
    total += sum_lanes(sums);
  }
  return total;
}

void add_scaled(const float* a, float factor, const float* b, float constant, std::int64_t size,
                float* out) {
  for (std::int64_t i = 0; i < size; i += float_width) {
    store(out + i, load<Floats>(a + i) + factor * load<Floats>(b + i) + constant);
  }
}

double likelihood(const float* counts, const float* etas, float r, std::int64_t size, float* slopes,
                  float* curvatures) {
  return sum_terms(size, [=](std::int64_t i) {
    const auto x = load<Floats>(counts + i);
    const auto eta = load<Floats>(etas + i);
    const Floats magnitude = eta < 0.0F ? -eta : eta;
    const Floats t = exp(magnitude < 40.0F ? -magnitude : Floats{} - 40.0F);
    // ln(1 + t) = 2 atanh z, with z = t/(2 + t) at most 1/3. One division serves for z and p.
    const Floats inverse = 1.0F / ((1.0F + t) * (2.0F + t));
    const Floats z = t * (1.0F + t) * inverse;
    const Floats w = z * z;
    Floats series = 2.0F / 9 + w * (2.0F / 11 + w * (2.0F / 13));
    series = 2.0F + w * (2.0F / 3 + w * (2.0F / 5 + w * (2.0F / 7 + w * series)));
    const Floats larger = (2.0F + t) * inverse;  // Of p and 1 - p.
    const Floats smaller = t * larger;
    store(slopes + i, eta < 0.0F ? x * larger - r * smaller : x * smaller - r * larger);
    store(curvatures + i, (x + r) * larger * smaller);
    return (eta < 0.0F ? x * eta : -r * eta) - (x + r) * z * series;
  });
}

double sum_products(const float* a, const float* b, const float* c, std::int64_t size) {
  return sum_terms(size, [=](std::int64_t i) {
    auto product = load<Floats>(a + i);
    if (b != nullptr) product *= load<Floats>(b + i);
    if (c != nullptr) product *= load<Floats>(c + i);
    return product;
  });
}

}  // namespace

template <InstructionSet>
Factors Factors::make() {
  return {kernels::add_scaled, kernels::likelihood, kernels::sum_products};
}

template Factors Factors::make<compiled_set>();

}  // namespace neurocensus::kernels
