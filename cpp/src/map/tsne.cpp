// Gradient descent with momentum and a gain for each coordinate (van der Maaten and Hinton 2008),
// at a learning rate that grows with the number of cells (Belkina et al. 2019).

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "counts/scaled.hpp"
#include "kernels/dispatch.hpp"
#include "map/repulsion.hpp"
#include "neurocensus/embedding.hpp"
#include "runtime/math.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr std::int64_t max_exact_cells = 3000;
constexpr std::int64_t cells_per_item = 2048;
constexpr float momentum = 0.8F;
constexpr float max_step = 5;

void check(const Affinities& affinities, const std::vector<float>& start,
           const TsneOptions& options) {
  const auto& [offsets, cells, values] = affinities;
  const std::int64_t size = length(offsets) - 1;
  require(size >= 0 && offsets.front() == 0 && std::is_sorted(offsets.begin(), offsets.end()) &&
              offsets.back() == length(cells) && cells.size() == values.size() &&
              std::all_of(cells.begin(), cells.end(), [&](auto j) { return j >= 0 && j < size; }),
          "The affinities are not a square CSR matrix.");
  require(std::all_of(values.begin(), values.end(), [](float p) { return p >= 0 && p <= 1; }),
          "Affinities must be between 0 and 1.");
  require(length(start) == 2 * size, "The start must have two coordinates for each cell.");
  require(std::all_of(start.begin(), start.end(), [](float y) { return std::abs(y) <= 1e6F; }),
          "The start's coordinates must be finite, and at most 1e6 in size.");
  require(std::min(options.early_iterations, options.iterations) >= 0 &&
              std::max(options.early_iterations, options.iterations) <= 1000000,
          "The numbers of iterations must be between 0 and 1,000,000.");
  for (const double exaggeration : {options.early_exaggeration, options.exaggeration}) {
    require(exaggeration >= 0.1 && exaggeration <= 1000,
            "Exaggeration must be between 0.1 and 1000.");
  }
}

/// A breadth-first order of the cells, in which neighbours are close and so share the cache.
std::vector<std::int32_t> local_order(const Affinities& graph) {
  const std::int64_t size = length(graph.offsets) - 1;
  std::vector<std::int32_t> order;
  std::vector<bool> seen(size);
  std::int32_t unseen = 0;
  for (std::int64_t next = 0; next < size; ++next) {
    if (next == length(order)) {
      while (seen[unseen]) ++unseen;
      seen[unseen] = true;
      order.push_back(unseen);
    }
    const std::int32_t cell = order[next];
    const auto* values = graph.values.data();
    const std::int64_t begin = graph.offsets[cell];
    const std::int64_t end = graph.offsets[cell + 1];
    // Weak edges are the ones that stray into other types.
    const float strong = begin < end ? 0.1F * *std::max_element(values + begin, values + end) : 0;
    for (std::int64_t edge = begin; edge < end; ++edge) {
      if (values[edge] < strong || seen[graph.cells[edge]]) continue;
      seen[graph.cells[edge]] = true;
      order.push_back(graph.cells[edge]);
    }
  }
  return order;
}

/// The graph with its cells in `order`, and each row padded with empty edges for the kernel.
Affinities rearrange(const Affinities& graph, const std::vector<std::int32_t>& order,
                     const Runner& runner) {
  std::vector<std::int32_t> place(order.size());
  Affinities result{{0}, {}, {}};
  for (std::int32_t i = 0; i < length(order); ++i) {
    place[order[i]] = i;
    const std::int64_t size = graph.offsets[order[i] + 1] - graph.offsets[order[i]];
    result.offsets.push_back(result.offsets.back() + round_up(size, kernels::padding));
  }
  result.cells.resize(result.offsets.back());
  result.values.resize(result.offsets.back());
  runner.for_ranges(length(order), cells_per_item, [&](auto begin, auto end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      std::int64_t next = result.offsets[i];
      for (auto edge = graph.offsets[order[i]]; edge < graph.offsets[order[i] + 1]; ++edge) {
        result.cells[next] = place[graph.cells[edge]];
        result.values[next++] = graph.values[edge];
      }
    }
  });
  return result;
}

}  // namespace
}  // namespace embedding

class Tsne::State {
 public:
  State(const Affinities& affinities, const std::vector<float>& start, const TsneOptions& options,
        const Runner& runner)
      : options_(options),
        order_(embedding::local_order(affinities)),
        graph_(embedding::rearrange(affinities, order_, runner)),
        velocity_(start.size()),
        gains_(start.size(), 1) {
    for (const std::int64_t cell : order_) {
      positions_.insert(positions_.end(), {start[2 * cell], start[2 * cell + 1]});
    }
  }

  void run(int count, const Runner& runner) {
    const int total = options_.early_iterations + options_.iterations;
    const int last = count < 0 ? total : iteration_ + std::min(count, total - iteration_);
    for (; size() > 1 && iteration_ < last; ++iteration_) {
      if (iteration_ % 10 == 0) runner.report("Laying out the map", iteration_, total);
      const bool early = iteration_ < options_.early_iterations;
      find_forces(mesh_, forces_, runner);
      // A step is not interrupted, so that a cancelled run can be resumed.
      step(early ? options_.early_exaggeration : options_.exaggeration);
      if (iteration_ + 1 == options_.early_iterations) loosen();
    }
  }

  [[nodiscard]] std::vector<float> positions() const { return in_given_order(positions_); }

  [[nodiscard]] TsneObjective objective(const Runner& runner) const {
    if (size() < 2) return {0, std::vector<float>(positions_.size())};
    embedding::Mesh mesh;
    Forces forces;
    find_forces(mesh, forces, runner);
    std::vector<float> gradient(positions_.size());
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] = static_cast<float>(4 * (forces.pull[i] - forces.push[i] / forces.total));
    }
    std::vector<double> terms(size());
    runner.for_ranges(size(), embedding::cells_per_item, [&](auto begin, auto end, int) {
      for (std::int64_t i = begin; i < end; ++i) terms[i] = divergence_of(i, forces.total);
    });
    return {std::accumulate(terms.begin(), terms.end(), 0.0), in_given_order(gradient)};
  }

 private:
  struct Forces {
    std::vector<float> pull;
    std::vector<float> push;
    double total = 0;  ///< Z, by which `push` is to be divided.
  };

  [[nodiscard]] std::int64_t size() const { return length(order_); }

  [[nodiscard]] std::vector<float> in_given_order(const std::vector<float>& pairs) const {
    std::vector<float> result(pairs.size());
    for (std::int64_t i = 0; i < size(); ++i) {
      std::copy_n(&pairs[2 * i], 2, &result[std::int64_t{2} * order_[i]]);
    }
    return result;
  }

  [[nodiscard]] double divergence_of(std::int64_t i, double total) const {
    double sum = 0;
    for (std::int64_t edge = graph_.offsets[i]; edge < graph_.offsets[i + 1]; ++edge) {
      const std::int64_t j = graph_.cells[edge];
      const double p = graph_.values[edge];
      const double dx = positions_[2 * i] - positions_[2 * j];
      const double dy = positions_[2 * i + 1] - positions_[2 * j + 1];
      if (p > 0) sum += p * portable::log(p * total * (1 + dx * dx + dy * dy));
    }
    return sum;
  }

  void find_forces(embedding::Mesh& mesh, Forces& forces, const Runner& runner) const {
    const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
    forces.pull.resize(positions_.size());
    forces.push.resize(positions_.size());
    runner.for_ranges(size(), embedding::cells_per_item, [&](auto begin, auto end, int) {
      kernel.attract(graph_.offsets.data(), graph_.cells.data(), graph_.values.data(),
                     positions_.data(), begin, end, forces.pull.data());
    });
    const bool exact = options_.repulsion == Repulsion::automatic
                           ? size() <= embedding::max_exact_cells
                           : options_.repulsion == Repulsion::exact;
    forces.total = exact ? embedding::repel_exactly(positions_, forces.push, runner)
                         : mesh.repel(positions_, forces.push, runner);
  }

  void step(double exaggeration) {
    const auto pull_rate = static_cast<float>(size());
    const auto push_rate = static_cast<float>(pull_rate / exaggeration / forces_.total);
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      const float slope = pull_rate * forces_.pull[i] - push_rate * forces_.push[i];
      // Written as arithmetic, since a branch here would be unpredictable.
      const auto onward = static_cast<float>((slope > 0) != (velocity_[i] > 0));
      gains_[i] = gains_[i] * (0.8F + 0.2F * onward) + (0.01F + 0.19F * onward);
      const float velocity = embedding::momentum * velocity_[i] - gains_[i] * slope;
      velocity_[i] = std::min(std::max(velocity, -embedding::max_step), embedding::max_step);
    }
    std::array<double, 2> sums{};
    for (std::int64_t i = 0; i < size(); ++i) {
      for (int axis = 0; axis < 2; ++axis) {
        sums[axis] += positions_[2 * i + axis] += velocity_[2 * i + axis];
      }
    }
    const std::array<float, 2> centre{static_cast<float>(sums[0] / pull_rate),
                                      static_cast<float>(sums[1] / pull_rate)};
    for (std::int64_t i = 0; i < size(); ++i) {
      for (int axis = 0; axis < 2; ++axis) positions_[2 * i + axis] -= centre[axis];
    }
  }

  /// Exaggeration can press cells onto one floating-point value, from which no force parts them.
  void loosen() {
    Random random(options_.seed, 1);
    for (float& y : positions_) y += static_cast<float>(1e-4 * (random.uniform() - 0.5));
  }

  TsneOptions options_;
  std::vector<std::int32_t> order_;
  Affinities graph_;
  std::vector<float> positions_;
  std::vector<float> velocity_;
  std::vector<float> gains_;
  Forces forces_;
  embedding::Mesh mesh_;
  int iteration_ = 0;
};

Tsne::Tsne(const Affinities& affinities, const std::vector<float>& start,
           const TsneOptions& options, const Execution& execution) {
  embedding::check(affinities, start, options);
  state_ = std::make_unique<State>(affinities, start, options, Runner(execution));
}

Tsne::Tsne(Tsne&& other) noexcept = default;
Tsne& Tsne::operator=(Tsne&& other) noexcept = default;
Tsne::~Tsne() = default;

void Tsne::run(int count, const Execution& execution) { state_->run(count, Runner(execution)); }

std::vector<float> Tsne::positions() const { return state_->positions(); }

TsneObjective Tsne::objective(const Execution& execution) const {
  return state_->objective(Runner(execution));
}

}  // namespace neurocensus
