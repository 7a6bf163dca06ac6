#include "kernels/points.hpp"

#include "kernels/runs.hpp"

namespace neurocensus::kernels {
namespace {

constexpr int parts = point_width / float_width;
using Quad = float __attribute__((vector_size(16)));

inline Floats part_of(const float* table, std::int64_t row, int part) {
  return load<Floats>(table + row * point_width + part * float_width);
}

void add_roots(float* sums, const std::int32_t* genes, const float* values, std::int64_t size,
               float scale, float weight) {
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    float terms[4 * run_length];
    for (std::int64_t i = 0; i < count; ++i) {
      const float y = values[begin + i] * scale;
      terms[4 * i] = weight * y;
      terms[4 * i + 1] = weight * __builtin_sqrtf(y);
      terms[4 * i + 2] = 1;
      terms[4 * i + 3] = 0;
    }
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      float* target = sums + 4 * std::int64_t{genes[begin + i]};
      store(target, load<Quad>(target) + load<Quad>(terms + 4 * i));
    }
  });
}

void take_roots(const float* lifts, const float* caps, const std::int32_t* genes, float* values,
                std::int64_t size, float scale, float lift) {
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    float own_lifts[run_length];
    float own_caps[run_length];
    look_up(lifts, genes + begin, count, own_lifts);
    look_up(caps, genes + begin, count, own_caps);
    for (std::int64_t i = 0; i < count; ++i) {
      const float root = __builtin_sqrtf(values[begin + i] * scale * (1 + lift * own_lifts[i]));
      values[begin + i] = root < own_caps[i] ? root : own_caps[i];
    }
  });
}

void project(const float* table, const std::int32_t* genes, const float* values, std::int64_t size,
             float* point) {
  Floats even[parts] = {};
  Floats odd[parts] = {};
  for (std::int64_t i = 0; i + 1 < size; i += 2) {
    for (int v = 0; v < parts; ++v) {
      even[v] += values[i] * part_of(table, genes[i], v);
      odd[v] += values[i + 1] * part_of(table, genes[i + 1], v);
    }
  }
  for (int v = 0; v < parts; ++v) {
    if (size % 2 == 1) even[v] += values[size - 1] * part_of(table, genes[size - 1], v);
    store(point + v * float_width, even[v] + odd[v]);
  }
}

void accumulate(float* table, const std::int32_t* genes, const float* values, std::int64_t size,
                const float* point) {
  Floats own[parts];
  std::memcpy(own, point, sizeof own);
  for (std::int64_t i = 0; i < size; ++i) {
    const float value = values[i];
    float* row = table + std::int64_t{genes[i]} * point_width;
    for (int v = 0; v < parts; ++v) {
      store(row + v * float_width, part_of(row, 0, v) + value * own[v]);
    }
  }
}

void accumulate_roots(float* table, const float* lifts, const std::int32_t* genes,
                      const float* values, std::int64_t size, float scale, float lift,
                      const float* point) {
  Floats own[parts / 2];
  std::memcpy(own, point, sizeof own);
  for_runs(size, [&](std::int64_t begin, std::int64_t count) {
    float roots[run_length];
    look_up(lifts, genes + begin, count, roots);
    for (std::int64_t i = 0; i < count; ++i) {
      roots[i] = __builtin_sqrtf(values[begin + i] * scale * (1 + lift * roots[i]));
    }
    for (std::int64_t i = 0; i < count; ++i) {
      float* row = table + std::int64_t{genes[begin + i]} * (point_width / 2);
      for (int v = 0; v < parts / 2; ++v) {
        store(row + v * float_width, part_of(row, 0, v) + roots[i] * own[v]);
      }
    }
  });
}

void multiply(const float* table, const float* values, int count, float* product) {
  Floats sums[parts] = {};
  for (int axis = 0; axis < count; ++axis) {
    for (int v = 0; v < parts; ++v) sums[v] += values[axis] * part_of(table, axis, v);
  }
  std::memcpy(product, sums, sizeof sums);
}

float dot(const float* first, const float* second, std::int64_t size) {
  return sum_terms(size, [&](std::int64_t i) {
    return load_some<Floats>(first + i, size - i, 0.0F) *
           load_some<Floats>(second + i, size - i, 0.0F);
  });
}

void root_moments(const float* rates, const float* dispersions, float scale, std::int64_t size,
                  float* means, float* variances) {
  for (std::int64_t g = 0; g < size; ++g) {
    // The squared mean is m^2/(m + excess), to a few per cent.
    const float m = rates[g] * scale;
    const float excess = 0.4F * dispersions[g] * m + (1 + 0.1875F * m) / (1 + 0.75F * m);
    const float share = 1 / (m + excess);
    means[g] = m * __builtin_sqrtf(share);
    variances[g] = m * excess * share;
  }
}

inline unsigned lanes_of(Ints chosen) {
#ifdef __AVX2__
  return bit_mask(chosen);
#else
  unsigned mask = 0;
  for (int lane = 0; lane < float_width; ++lane) mask |= (chosen[lane] & 1U) << lane;
  return mask;
#endif
}

inline void insert(float distance, std::int32_t point, int count, std::int32_t* found,
                   float* distances) {
  int place = count - 1;
  if (!(distance < distances[place])) return;
  for (; place > 0 && distances[place - 1] > distance; --place) {
    distances[place] = distances[place - 1];
    found[place] = found[place - 1];
  }
  distances[place] = distance;
  found[place] = point;
}

/// Compares the queries with two vectors' worth of points.
inline void compare(const PointBlocks& blocks, std::int64_t first, const float* queries,
                    const std::int32_t* batches, int count, std::int32_t* found, float* distances) {
  const std::int64_t within = first % block_points;
  const float* block = blocks.coordinates + (first - within) * blocks.num_axes + within;
  Floats sums[block_queries][2];
  for (auto& sum : sums) {
    for (int v = 0; v < 2; ++v) sum[v] = load<Floats>(blocks.half_norms + first + v * float_width);
  }
  for (int axis = 0; axis < blocks.num_axes; ++axis) {
    for (int v = 0; v < 2; ++v) {
      const auto column = load<Floats>(block + axis * block_points + v * float_width);
      for (int q = 0; q < block_queries; ++q) {
        sums[q][v] -= column * queries[q * point_width + axis];
      }
    }
  }
#pragma GCC unroll 4
  for (int q = 0; q < block_queries; ++q) {
    const float limit = distances[q * count + count - 1];
    unsigned mask = 0;
    for (int v = 0; v < 2; ++v) {
      const Ints other = load<Ints>(blocks.batches + first + v * float_width) != batches[q];
      mask |= lanes_of(other & (sums[q][v] < limit)) << (v * float_width);
    }
    if (mask == 0) continue;
    float near[2 * float_width];
    store(near, sums[q][0]);
    store(near + float_width, sums[q][1]);
    for (; mask != 0; mask &= mask - 1) {
      const int lane = __builtin_ctz(mask);
      insert(near[lane], static_cast<std::int32_t>(first) + lane, count, found + q * count,
             distances + q * count);
    }
  }
}

void nearest(const PointBlocks& blocks, const BlockVisit* visits, std::int64_t num_visits,
             const float* queries, std::int64_t first_query, int count, std::int32_t* found,
             float* distances) {
  for (int i = 0; i < block_queries * count; ++i) {
    found[i] = -1;
    distances[i] = 1e30F;
  }
  for (const BlockVisit* visit = visits; visit != visits + num_visits; ++visit) {
    bool within_reach = false;
    for (int q = 0; q < block_queries; ++q) {
      within_reach |=
          visit->bound - blocks.half_norms[first_query + q] < distances[q * count + count - 1];
    }
    for (int within = 0; within_reach && within < block_points; within += 2 * float_width) {
      compare(blocks, std::int64_t{visit->block} * block_points + within, queries,
              blocks.batches + first_query, count, found, distances);
    }
  }
}

}  // namespace

template <InstructionSet>
Points Points::make() {
  return {kernels::add_roots,  kernels::take_roots,       kernels::project,
          kernels::accumulate, kernels::accumulate_roots, kernels::multiply,
          kernels::dot,        kernels::root_moments,     kernels::nearest};
}

template Points Points::make<compiled_set>();

}  // namespace neurocensus::kernels
