#include "map/repulsion.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "counts/scaled.hpp"
#include "kernels/dispatch.hpp"

namespace neurocensus::embedding {
namespace {

using kernels::Strip;

constexpr std::int64_t lanes = kernels::padding;
constexpr double two_pi = 6.283185307179586;
constexpr double max_spacing = 0.45;  // w varies over distances of about 1.
constexpr double fine_spacing = 0.15;
constexpr double headroom = 1.08;   // Lets the map grow before the lattice is laid again.
constexpr std::int64_t margin = 6;  // Nodes left empty at each edge.
constexpr std::array<std::int64_t, 18> sides{64,  96,  128,  192,  256,  288,  384,  512,  576,
                                             768, 864, 1024, 1152, 1536, 1728, 2048, 2304, 3072};

/// Adds up `body(begin, end)` over ranges of cells, in order.
template <class Body>
double sum_ranges(std::int64_t size, std::int64_t step, const Runner& runner, const Body& body) {
  std::vector<double> sums(size / step + 1);
  runner.for_ranges(size, step, [&](std::int64_t begin, std::int64_t end, int) {
    sums[begin / step] = body(begin, end);
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

double repel_exactly(const std::vector<float>& positions, std::vector<float>& forces,
                     const Runner& runner) {
  const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
  const std::int64_t size = length(positions) / 2;
  std::vector<float> xs(round_up(size, lanes));
  std::vector<float> ys(xs.size());
  for (std::int64_t i = 0; i < size; ++i) {
    xs[i] = positions[2 * i];
    ys[i] = positions[2 * i + 1];
  }
  return sum_ranges(size, 256, runner, [&](std::int64_t begin, std::int64_t end) {
    return kernel.repel(xs.data(), ys.data(), size, begin, end, forces.data());
  });
}

double Mesh::repel(const std::vector<float>& positions, std::vector<float>& forces,
                   const Runner& runner) {
  kernel_ = kernels::select<kernels::Embedding>(runner.instruction_set());
  const std::int64_t size = length(positions) / 2;
  std::array<float, 2> low{positions[0], positions[1]};
  std::array<float, 2> high = low;
  for (std::int64_t i = 0; i < size; ++i) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = std::min(low[axis], positions[2 * i + axis]);
      high[axis] = std::max(high[axis], positions[2 * i + axis]);
    }
  }
  // Nodes must also stay well apart in single precision, wherever the map lies.
  const double reach = std::max({-low[0], -low[1], high[0], high[1]});
  fit(std::max<double>({high[0] - low[0], high[1] - low[1], 1e-3 * reach, 1e-9}), size, runner);

  const auto border = static_cast<float>(margin * spacing_);
  lattice_.origin[0] = low[0] - border;
  lattice_.origin[1] = low[1] - border;
  std::fill(nodes_.begin(), nodes_.end(), 0.0F);
  kernel_.spread(positions.data(), size, lattice_);
  convolve(runner);
  const double potential = sum_ranges(size, 4096, runner, [&](auto begin, auto end) {
    return kernel_.interpolate(&positions[2 * begin], end - begin, lattice_, &forces[2 * begin]);
  });
  const auto count = static_cast<double>(size);
  const double total = potential + count * (count - 1) * baseline_;
  return std::max(total, count * (count - 1) / (1 + 2 * capacity_ * capacity_));
}

void Mesh::fit(double span, std::int64_t num_cells, const Runner& runner) {
  const bool fits = span <= capacity_ && span > capacity_ / 2;
  if (!fits) {
    const auto* const side = std::find_if(sides.begin(), sides.end() - 1, [&](std::int64_t nodes) {
      // A finer lattice costs little while it has fewer nodes than there are cells.
      const double spacing = nodes * nodes < num_cells ? fine_spacing : max_spacing;
      return static_cast<double>(nodes - 2 * margin) * spacing >= span * headroom;
    });
    side_ = *side;
    const auto inner = static_cast<double>(side_ - 2 * margin);
    capacity_ = std::clamp(inner * max_spacing, span * headroom, span * 1.25);
    spacing_ = capacity_ / inner;
    baseline_ = 1 / (1 + capacity_ * capacity_);
    num_bands_ = side_ / lanes + 1;
    nodes_.resize(side_ * side_);
    spectrum_.assign(num_bands_ * side_, Strip{});
  }
  scratch_.resize(runner.num_threads());
  for (Strips& strips : scratch_) strips.resize(4 * side_);
  if (fits) return;
  transform_kernel(runner);
  lattice_ = {nodes_.data(), side_, {}, static_cast<float>(1 / spacing_)};
  measure_own_potential(runner);
}

/// On a lattice a cell's potential on itself depends on where it lies between the nodes. Left in,
/// that would pin the cells of a sparse map to the lattice.
void Mesh::measure_own_potential(const Runner& runner) {
  // The overlap of a spline with itself at 0 to 3 nodes' distance, as terms in 1, u^2 and u^3.
  constexpr double overlaps[3][4] = {{1.0 / 2, 4.0 / 9, 1.0 / 18, 0},
                                     {-1.0 / 2, 2.0 / 3, -1.0 / 6, 0},
                                     {-5.0 / 9, 5.0 / 6, -1.0 / 3, 1.0 / 18}};
  constexpr double mean_square = 1.0 / 30;
  constexpr double mean_cube = 1.0 / 140;
  std::fill(nodes_.begin(), nodes_.end(), 0.0F);
  nodes_[0] = 1;
  convolve(runner);
  std::array<double, 3> terms{};
  for (int y = 0; y < 4; ++y) {
    const double mean = overlaps[0][y] + overlaps[1][y] * mean_square + overlaps[2][y] * mean_cube;
    for (int x = 0; x < 4; ++x) {
      for (int k = 0; k < 3; ++k) terms[k] += mean * nodes_[y * side_ + x] * overlaps[k][x];
    }
  }
  terms[0] -= terms[1] * mean_square + terms[2] * mean_cube;  // Both axes add it back.
  for (int k = 0; k < 3; ++k) lattice_.own[k] = static_cast<float>(terms[k]);
}

Strip* Mesh::transform(Strip* data, int thread, bool inverse) {
  Strip* first = scratch_[thread].data();
  return kernel_.fourier(data, data == first ? first + 2 * side_ : first, 2 * side_, roots_.data(),
                         inverse);
}

/// The spectrum of w, which is real and even, divided by those of the two splines.
void Mesh::transform_kernel(const Runner& runner) {
  const std::int64_t period = 2 * side_;
  std::vector<double> gains(period);
  roots_.resize(2 * period);
  for (std::int64_t k = 0; k < period; ++k) {
    const double angle = two_pi * static_cast<double>(k) / static_cast<double>(period);
    roots_[2 * k] = static_cast<float>(std::cos(angle));
    roots_[2 * k + 1] = static_cast<float>(-std::sin(angle));
    const double spline = (2.0 + roots_[2 * k]) / 3;
    gains[k] = 1 / (spline * spline * static_cast<double>(period));
  }
  const auto fold = [&](std::int64_t k) { return std::min(k, period - k); };

  const std::int64_t width = num_bands_ * lanes;
  std::vector<float> along_y(width * width);  // Column x frequency.
  runner.for_each(num_bands_, [&](std::int64_t band, int thread) {
    Strip* signal = scratch_[thread].data();
    for (std::int64_t y = 0; y <= side_; ++y) {
      signal[y] = {};
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        const std::int64_t x = band * lanes + lane;
        const double square = static_cast<double>(x * x + y * y) * spacing_ * spacing_;
        signal[y].parts[0][lane] =
            static_cast<float>((capacity_ * capacity_ - square) * baseline_ / (1 + square));
      }
      if (y > 0) signal[period - y] = signal[y];
    }
    signal = transform(signal, thread, false);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      for (std::int64_t k = 0; k <= side_; ++k) {
        along_y[(band * lanes + lane) * width + k] =
            static_cast<float>(signal[k].parts[0][lane] * gains[k]);
      }
    }
  });
  response_.resize(num_bands_ * period * lanes);
  runner.for_each(num_bands_, [&](std::int64_t band, int thread) {
    Strip* signal = scratch_[thread].data();
    for (std::int64_t x = 0; x < period; ++x) {
      signal[x] = {};
      std::copy_n(&along_y[fold(x) * width + band * lanes], lanes, signal[x].parts[0]);
    }
    signal = transform(signal, thread, false);
    for (std::int64_t k = 0; k < period; ++k) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        // The half undoes the doubling in `transform_columns`.
        response_[(band * period + k) * lanes + lane] =
            static_cast<float>(signal[k].parts[0][lane] * gains[k] / 2);
      }
    }
  });
}

void Mesh::convolve(const Runner& runner) {
  runner.for_ranges(side_, 2 * lanes,
                    [&](auto first, auto, int thread) { transform_columns(first, thread); });
  runner.for_each(num_bands_, [&](std::int64_t band, int thread) { filter(band, thread); });
  runner.for_ranges(side_, 2 * lanes,
                    [&](auto first, auto, int thread) { restore_columns(first, thread); });
}

/// Transforms 32 real columns as 16 complex ones, and parts their spectra by symmetry.
void Mesh::transform_columns(std::int64_t first, int thread) {
  Strip* signal = scratch_[thread].data();
  for (std::int64_t y = 0; y < side_; ++y) {
    std::memcpy(signal[y].parts, &nodes_[y * side_ + first], sizeof(Strip));
  }
  std::fill_n(signal + side_, side_, Strip{});
  signal = transform(signal, thread, false);
  for (std::int64_t k = 0; k <= side_; ++k) {
    const auto& [real, imaginary] = signal[k].parts;
    const auto& [mirror_real, mirror_imaginary] = signal[k == 0 ? 0 : 2 * side_ - k].parts;
    Strip* columns = &spectrum_[k / lanes * side_ + first];
    for (std::int64_t x = 0; x < lanes; ++x) {
      columns[x].parts[0][k % lanes] = real[x] + mirror_real[x];
      columns[x].parts[1][k % lanes] = imaginary[x] - mirror_imaginary[x];
      columns[lanes + x].parts[0][k % lanes] = imaginary[x] + mirror_imaginary[x];
      columns[lanes + x].parts[1][k % lanes] = mirror_real[x] - real[x];
    }
  }
}

void Mesh::filter(std::int64_t band, int thread) {
  Strip* signal = scratch_[thread].data();
  std::copy_n(&spectrum_[band * side_], side_, signal);
  std::fill_n(signal + side_, side_, Strip{});
  signal = transform(signal, thread, false);
  for (std::int64_t k = 0; k < 2 * side_; ++k) {
    std::array<float, lanes> gains{};
    std::copy_n(&response_[(band * 2 * side_ + k) * lanes], lanes, gains.begin());
    for (auto& part : signal[k].parts) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) part[lane] *= gains[lane];
    }
  }
  std::copy_n(transform(signal, thread, true), side_, &spectrum_[band * side_]);
}

void Mesh::restore_columns(std::int64_t first, int thread) {
  Strip* signal = scratch_[thread].data();
  for (std::int64_t k = 0; k <= side_; ++k) {
    auto& [real, imaginary] = signal[k].parts;
    auto& [mirror_real, mirror_imaginary] = signal[k == 0 ? 0 : 2 * side_ - k].parts;
    const Strip* columns = &spectrum_[k / lanes * side_ + first];
    for (std::int64_t x = 0; x < lanes; ++x) {
      const auto& left = columns[x].parts;
      const auto& right = columns[lanes + x].parts;
      const std::int64_t lane = k % lanes;
      mirror_real[x] = left[0][lane] + right[1][lane];
      mirror_imaginary[x] = right[0][lane] - left[1][lane];
      real[x] = left[0][lane] - right[1][lane];
      imaginary[x] = right[0][lane] + left[1][lane];
    }
  }
  signal = transform(signal, thread, true);
  for (std::int64_t y = 0; y < side_; ++y) {
    std::memcpy(&nodes_[y * side_ + first], signal[y].parts, sizeof(Strip));
  }
}

}  // namespace neurocensus::embedding
