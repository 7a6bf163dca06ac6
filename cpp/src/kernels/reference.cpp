#include "kernels/reference.hpp"

#include "kernels/simd.hpp"

namespace neurocensus::kernels {
namespace {

/// A vector from `left` values or more; zeros stand for the rest.
inline Floats read(const float* source, std::int64_t left) {
  if (left >= float_width) return load<Floats>(source);
  Floats vector{};
  if (left > 0) std::memcpy(&vector, source, left * sizeof(float));
  return vector;
}

inline void write(float* target, std::int64_t left, Floats vector) {
  if (left >= float_width) {
    store(target, vector);
  } else {
    std::memcpy(target, &vector, left * sizeof(float));
  }
}

inline Floats log_1p(Floats x) {
  return x < 0.01F ? x * (1.0F - x * (0.5F - x * (1.0F / 3))) : log(1.0F + x);
}

inline Floats exp_m1(Floats x) {
  return x * x < 1e-4F ? x * (1.0F + x * (0.5F + x * (1.0F / 6))) : exp(x) - 1.0F;
}

void log1p(const float* x, float scale, std::int64_t size, float* out) {
  for (std::int64_t i = 0; i < size; i += float_width) {
    write(out + i, size - i, log_1p(scale * read(x + i, size - i)));
  }
}

void expm1(const float* x, float scale, std::int64_t size, float* out) {
  for (std::int64_t i = 0; i < size; i += float_width) {
    write(out + i, size - i, exp_m1(scale * read(x + i, size - i)));
  }
}

// ln(1 + z) is the integral of (1 - exp(-s z)) exp(-s) over ln s, and its square has the further
// weight -2 (gamma + ln s). The mean of exp(-s z) is the generating function, in closed form.
void log_moments(const float* rates, const float* dispersions, float depth, float scale,
                 std::int64_t size, float* means, float* variances) {
  constexpr int num_nodes = 17;
  constexpr float first_node = -14;
  constexpr float euler_gamma = 0.5772157F;
  Floats arguments[num_nodes];
  Floats weights[num_nodes];
  for (int node = 0; node < num_nodes; ++node) {
    const Floats s = exp(Floats{} + (first_node + static_cast<float>(node)));
    arguments[node] = -depth * exp_m1(-scale * s);
    weights[node] = exp(-s);
  }
  for (std::int64_t i = 0; i < size; i += float_width) {
    const Floats dispersion = read(dispersions + i, size - i) + 1e-6F;
    const Floats spread = dispersion * read(rates + i, size - i);
    const Floats minus_r = -1.0F / dispersion;
    Floats first{};
    Floats second{};
    for (int node = 0; node < num_nodes; ++node) {
      const Floats term = -weights[node] * exp_m1(minus_r * log_1p(spread * arguments[node]));
      first += term;
      second += term * (-2 * (euler_gamma + first_node + static_cast<float>(node)));
    }
    second -= first * first;
    write(means + i, size - i, first);
    write(variances + i, size - i, second > 0.0F ? second : Floats{});
  }
}

float dot(const float* a, const float* b, std::int64_t size) {
  Floats sums[vectors_per_lanes] = {};
  for (std::int64_t first = 0; first < size; first += num_lanes) {
    for (std::int64_t v = 0, i = first; v < vectors_per_lanes && i < size; ++v, i += float_width) {
      sums[v] += read(a + i, size - i) * read(b + i, size - i);
    }
  }
  return sum_lanes(sums);
}

}  // namespace

template <InstructionSet>
Reference Reference::make() {
  return {kernels::log1p, kernels::expm1, kernels::log_moments, kernels::dot};
}

template Reference Reference::make<compiled_set>();

}  // namespace neurocensus::kernels
