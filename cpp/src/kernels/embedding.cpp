#include "kernels/embedding.hpp"

#include "kernels/simd.hpp"

namespace neurocensus::kernels {
namespace {

static_assert(padding == num_lanes);

using Words = std::uint64_t __attribute__((vector_size(vector_bytes)));
using Quad = float __attribute__((vector_size(16)));

template <int num_vectors>
void combine_columns(const std::int32_t* rows, const float* values, std::int64_t size,
                     const float* table, std::int64_t width, float* out) {
  Floats sums[num_vectors] = {};
  for (std::int64_t i = 0; i < size; ++i) {
    const float* row = table + rows[i] * width;
    for (std::int64_t v = 0; v < num_vectors; ++v) {
      sums[v] += values[i] * load<Floats>(row + v * float_width);
    }
  }
  std::memcpy(out, sums, sizeof sums);
}

void combine_rows(const std::int32_t* rows, const float* values, std::int64_t size,
                  const float* table, std::int64_t width, float* out) {
  constexpr std::int64_t wide = std::int64_t{4} * float_width;
  std::int64_t column = 0;
  for (; column + wide <= width; column += wide) {
    combine_columns<4>(rows, values, size, table + column, width, out + column);
  }
  for (; column < width; column += float_width) {
    combine_columns<1>(rows, values, size, table + column, width, out + column);
  }
}

/// Distances from the queries to two vectors' worth of a tile.
template <bool paired>
void compare(const float* const* queries, const float* tile, std::int64_t num_dimensions,
             float* out, std::int64_t stride) {
  const std::int64_t terms = paired ? num_dimensions / 2 : num_dimensions;
  Floats sums[num_queries][2] = {};
  for (std::int64_t d = 0; d < terms; ++d) {
    for (std::int64_t v = 0; v < 2; ++v) {
      const float* column = tile + d * tile_size + v * float_width;
      for (int q = 0; q < num_queries; ++q) {
        const Floats a = load<Floats>(column) - queries[q][d];
        sums[q][v] +=
            a * (paired ? load<Floats>(column + terms * tile_size) - queries[q][terms + d] : a);
      }
    }
  }
  for (int q = 0; q < num_queries; ++q) {
    store(out + q * stride, sums[q][0]);
    store(out + q * stride + float_width, sums[q][1]);
  }
}

void distances(const float* const* queries, const float* tiles, std::int64_t num_tiles,
               std::int64_t num_dimensions, bool paired, float* out) {
  const std::int64_t size = num_tiles * tile_size;
  for (std::int64_t i = 0; i < size; i += std::int64_t{2} * float_width) {
    const float* tile = tiles + (i - i % tile_size) * num_dimensions + i % tile_size;
    (paired ? compare<true> : compare<false>)(queries, tile, num_dimensions, out + i, size);
  }
}

std::int64_t find_below(const float* values, std::int64_t num_tiles, float limit,
                        std::int32_t* places) {
  Ints bit = {};
  for (int lane = 0; lane < float_width; ++lane) bit[lane] = 1 << lane;
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < num_tiles * tile_size; first += tile_size) {
    Words merged = {};
    for (int i = 0; i < tile_size; i += float_width) {
      merged |= bit_cast<Words>(load<Floats>(values + first + i) < limit ? bit : Ints{}) << i;
    }
    std::uint64_t word = 0;
    for (int lane = 0; lane < double_width; ++lane) word |= merged[lane];
    for (auto mask = static_cast<std::uint32_t>(word | word >> 32U); mask != 0; mask &= mask - 1) {
      places[count++] = static_cast<std::int32_t>(first) + __builtin_ctz(mask);
    }
  }
  return count;
}

/// The positions of every other cell of a list, each fetched as one word.
inline Words gather_alternate(const float* positions, const std::int32_t* cells) {
  Words words = {};
  for (std::int64_t i = 0; i < double_width; ++i) {
    words[i] = load<std::uint64_t>(positions + std::int64_t{2} * cells[2 * i]);
  }
  return words;
}

void attract(const std::int64_t* offsets, const std::int32_t* cells, const float* affinities,
             const float* positions, std::int64_t begin, std::int64_t end, float* forces) {
  constexpr std::uint64_t low = 0xffffffffU;
  for (std::int64_t i = begin; i < end; ++i) {
    Floats along_x[vectors_per_lanes] = {};
    Floats along_y[vectors_per_lanes] = {};
    for (std::int64_t first = offsets[i]; first < offsets[i + 1]; first += num_lanes) {
      for (std::int64_t v = 0; v < vectors_per_lanes; ++v) {
        const std::int64_t edge = first + v * float_width;
        const Words even = gather_alternate(positions, cells + edge);
        const Words odd = gather_alternate(positions, cells + edge + 1);
        const Floats dx = positions[2 * i] - bit_cast<Floats>((even & low) | odd << 32U);
        const Floats dy = positions[2 * i + 1] - bit_cast<Floats>(even >> 32U | (odd & ~low));
        const Floats pull = load<Floats>(affinities + edge) / (1.0F + dx * dx + dy * dy);
        along_x[v] += pull * dx;
        along_y[v] += pull * dy;
      }
    }
    forces[2 * i] = sum_lanes(along_x);
    forces[2 * i + 1] = sum_lanes(along_y);
  }
}

double repel(const float* xs, const float* ys, std::int64_t size, std::int64_t begin,
             std::int64_t end, float* forces) {
  Ints lane = {};
  for (int i = 0; i < float_width; ++i) lane[i] = i;
  double total = 0;
  for (std::int64_t i = begin; i < end; ++i) {
    Floats sums[3][vectors_per_lanes] = {};
    for (int first = 0; first < size; first += num_lanes) {
      for (int v = 0; v < vectors_per_lanes; ++v) {
        const int j = first + v * float_width;
        const Floats dx = xs[i] - load<Floats>(xs + j);
        const Floats dy = ys[i] - load<Floats>(ys + j);
        Floats w = 1.0F / (1.0F + dx * dx + dy * dy);
        w = lane < static_cast<int>(size) - j ? w : Floats{};
        w = lane != static_cast<int>(i) - j ? w : Floats{};
        sums[0][v] += w * w * dx;
        sums[1][v] += w * w * dy;
        sums[2][v] += w;
      }
    }
    forces[2 * i] = sum_lanes(sums[0]);
    forces[2 * i + 1] = sum_lanes(sums[1]);
    total += sum_lanes(sums[2]);
  }
  return total;
}

/// A cubic B-spline along one axis: its first node, and its values and slopes at four nodes.
struct Spline {
  std::int64_t first;
  float place;  ///< Between the middle two nodes, from 0 to 1.
  Quad values;
  Quad slopes;
};

inline Spline spline(const float* position, int axis, const Lattice& lattice) {
  constexpr Quad cubic = {-1.0F / 6, 0.5F, -0.5F, 1.0F / 6};
  constexpr Quad square = {0.5F, -1, 0.5F, 0};
  constexpr Quad linear = {-0.5F, 0, 0.5F, 0};
  constexpr Quad constant = {1.0F / 6, 2.0F / 3, 1.0F / 6, 0};
  const float place = (position[axis] - lattice.origin[axis]) * lattice.scale;
  const auto node = static_cast<std::int32_t>(place);
  const float t = place - static_cast<float>(node);
  return {node - 1, t, ((cubic * t + square) * t + linear) * t + constant,
          (3.0F * cubic * t + 2.0F * square) * t + linear};
}

void spread(const float* positions, std::int64_t size, const Lattice& lattice) {
  for (std::int64_t i = 0; i < size; ++i) {
    const Spline x = spline(positions + 2 * i, 0, lattice);
    const Spline y = spline(positions + 2 * i, 1, lattice);
    for (int row = 0; row < 4; ++row) {
      float* nodes = lattice.nodes + (y.first + row) * lattice.stride + x.first;
      store(nodes, load<Quad>(nodes) + y.values[row] * x.values);
    }
  }
}

inline float sum(Quad quad) { return (quad[0] + quad[2]) + (quad[1] + quad[3]); }

double interpolate(const float* positions, std::int64_t size, const Lattice& lattice,
                   float* forces) {
  double total = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    const Spline x = spline(positions + 2 * i, 0, lattice);
    const Spline y = spline(positions + 2 * i, 1, lattice);
    Quad values = {};
    Quad slopes = {};
    for (int row = 0; row < 4; ++row) {
      const auto nodes = load<Quad>(lattice.nodes + (y.first + row) * lattice.stride + x.first);
      values += y.values[row] * nodes;
      slopes += y.slopes[row] * nodes;
    }
    const float gradient[2] = {sum(values * x.slopes), sum(slopes * x.values)};
    float potential = sum(values * x.values) - lattice.own[0];
    for (int axis = 0; axis < 2; ++axis) {
      const float t = axis == 0 ? x.place : y.place;
      const float u = t * (1 - t);
      // Half the slope of its own potential, since only one of the two splines moves.
      const float own = u * (2 * lattice.own[1] + 3 * lattice.own[2] * u) * (0.5F - t);
      forces[2 * i + axis] = -0.5F * lattice.scale * (gradient[axis] - own);
      potential -= u * u * (lattice.own[1] + lattice.own[2] * u);
    }
    total += potential;
  }
  return total;
}

struct Complex {
  Floats real;
  Floats imaginary;
};

inline Complex operator+(Complex a, Complex b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
inline Complex operator-(Complex a, Complex b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
inline Complex operator*(float a, Complex b) { return {a * b.real, a * b.imaginary}; }
inline Complex times_minus_i(Complex a) { return {a.imaginary, -a.real}; }

inline void butterfly(Complex (&z)[2]) {
  const Complex difference = z[0] - z[1];
  z[0] = z[0] + z[1];
  z[1] = difference;
}

inline void butterfly(Complex (&z)[3]) {
  const Complex both = z[1] + z[2];
  const Complex turned = 0.866025404F * times_minus_i(z[1] - z[2]);
  const Complex middle = z[0] - 0.5F * both;
  z[0] = z[0] + both;
  z[1] = middle + turned;
  z[2] = middle - turned;
}

inline void butterfly(Complex (&z)[4]) {
  const Complex even[2] = {z[0] + z[2], z[0] - z[2]};
  const Complex odd[2] = {z[1] + z[3], times_minus_i(z[1] - z[3])};
  for (int k = 0; k < 2; ++k) {
    z[k] = even[k] + odd[k];
    z[k + 2] = even[k] - odd[k];
  }
}

/// One pass of Stockham's algorithm, after passes whose radices multiply to `done`. `real` says
/// which part to take as real: swapping the two turns the transform into its inverse.
template <int radix>
std::int64_t fourier_pass(const Strip* in, Strip* out, std::int64_t length, std::int64_t done,
                          const float* roots, int real) {
  const std::int64_t step = length / radix;
  for (std::int64_t first = 0; first < step; first += done) {
    for (std::int64_t i = 0; i < done; ++i) {
      for (int lane = 0; lane < num_lanes; lane += float_width) {
        Complex z[radix];
        for (int k = 0; k < radix; ++k) {
          const auto& parts = in[first + i + k * step].parts;
          z[k] = {load<Floats>(parts[real] + lane), load<Floats>(parts[1 - real] + lane)};
        }
        butterfly(z);
        for (int k = 0; k < radix; ++k) {
          const float* root = roots + 2 * first * k;
          if (k > 0) z[k] = root[0] * z[k] - root[1] * times_minus_i(z[k]);
          auto& parts = out[radix * first + i + k * done].parts;
          store(parts[real] + lane, z[k].real);
          store(parts[1 - real] + lane, z[k].imaginary);
        }
      }
    }
  }
  return done * radix;
}

Strip* fourier(Strip* data, Strip* spare, std::int64_t length, const float* roots, bool inverse) {
  for (std::int64_t done = 1; done < length;) {
    auto* pass = length / done % 3 == 0 ? fourier_pass<3> : fourier_pass<2>;
    if (length / done % 4 == 0) pass = fourier_pass<4>;
    done = pass(data, spare, length, done, roots, inverse ? 1 : 0);
    Strip* const result = spare;
    spare = data;
    data = result;
  }
  return data;
}

}  // namespace

template <InstructionSet>
Embedding Embedding::make() {
  return {kernels::combine_rows, kernels::distances, kernels::find_below,  kernels::attract,
          kernels::repel,        kernels::spread,    kernels::interpolate, kernels::fourier};
}

template Embedding Embedding::make<compiled_set>();

}  // namespace neurocensus::kernels
