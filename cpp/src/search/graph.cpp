#include "search/graph.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/basics.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t points_per_task = 1024;
/// Of an edge whose ends share no neighbour.
constexpr double min_weight = 0.03;
constexpr int num_searches = 4;

/// Sums of a few of many items, cheap to clear.
class Tally {
 public:
  explicit Tally(std::int32_t size) : sums_(size), touched_(size + 1) {}
  void add(std::int32_t item, float weight) {
    touched_[count_] = item;
    count_ += sums_[item] == 0 ? 1 : 0;
    sums_[item] += weight;
  }
  [[nodiscard]] float of(std::int32_t item) const { return sums_[item]; }
  /// Calls `body(item, sum)` for each, and clears them.
  template <class Body>
  void drain(const Body& body) {
    for (std::int32_t i = 0; i < count_; ++i) {
      body(touched_[i], std::exchange(sums_[touched_[i]], 0));
    }
    count_ = 0;
  }

 private:
  std::vector<float> sums_;
  std::vector<std::int32_t> touched_;
  std::int32_t count_ = 0;
};

/// Moves nodes to the neighbouring group that gains most, until none gains.
void move_nodes(const Graph& graph, double resolution, Labels& labels, Random& random) {
  const std::int32_t size = graph.size();
  std::vector<double> degrees(size);
  std::vector<double> totals(size);
  for (std::int32_t i = 0; i < size; ++i) {
    for (auto e = graph.offsets[i]; e < graph.offsets[i + 1]; ++e) {
      degrees[i] += graph.edges[e].weight;
    }
    totals[labels[i]] += degrees[i];
  }
  const double price = resolution / (std::accumulate(degrees.begin(), degrees.end(), 0.0) + 1e-30);
  std::deque<std::int32_t> queue(size);
  std::iota(queue.begin(), queue.end(), 0);
  for (std::int32_t i = 1; i < size; ++i) std::swap(queue[i], queue[random.below(i + 1)]);
  std::vector<std::uint8_t> waiting(size, 1);
  Tally links(size);
  for (; !queue.empty(); queue.pop_front()) {
    const std::int32_t i = queue.front();
    const Graph::Edge* const first = graph.edges.data() + graph.offsets[i];
    const Graph::Edge* const last = graph.edges.data() + graph.offsets[i + 1];
    waiting[i] = 0;
    for (const auto* edge = first; edge != last; ++edge) {
      if (edge->to != i) links.add(labels[edge->to], edge->weight);
    }
    const std::int32_t own = labels[i];
    const double cost = price * degrees[i];
    totals[own] -= degrees[i];
    double best = links.of(own) - cost * totals[own] + 1e-6 * degrees[i];
    links.drain([&](std::int32_t group, float weight) {
      if (weight - cost * totals[group] <= best) return;
      best = weight - cost * totals[group];
      labels[i] = group;
    });
    totals[labels[i]] += degrees[i];
    if (labels[i] == own) continue;
    for (const auto* edge = first; edge != last; ++edge) {
      if (labels[edge->to] != labels[i] && std::exchange(waiting[edge->to], 1) == 0) {
        queue.push_back(edge->to);
      }
    }
  }
}

Labels louvain(const Graph& graph, double resolution, Random& random) {
  Labels labels = sequence(graph.size());
  move_nodes(graph, resolution, labels, random);
  if (compact(labels) == graph.size()) return labels;
  labels = pick(louvain(graph.between(labels), resolution, random), labels);
  move_nodes(graph, resolution, labels, random);
  compact(labels);
  return labels;
}

/// Of a graph whose nodes are the groups, times its total weight.
double modularity(const Graph& groups, double resolution) {
  double inside = 0;
  double total = 1e-30;
  double squares = 0;
  for (std::int32_t i = 0; i < groups.size(); ++i) {
    double degree = 0;
    for (auto e = groups.offsets[i]; e < groups.offsets[i + 1]; ++e) {
      degree += groups.edges[e].weight;
      inside += groups.edges[e].to == i ? groups.edges[e].weight : 0;
    }
    total += degree;
    squares += degree * degree;
  }
  return inside - resolution * squares / total;
}

}  // namespace

Graph Graph::between(const Labels& labels) const {
  const auto members = members_of<std::int32_t>(labels);
  Graph coarse;
  Tally links(static_cast<std::int32_t>(members.size()));
  for (const auto& group : members) {
    for (const std::int32_t i : group) {
      for (auto e = offsets[i]; e < offsets[i + 1]; ++e) {
        if (labels[edges[e].to] >= 0) links.add(labels[edges[e].to], edges[e].weight);
      }
    }
    links.drain([&](std::int32_t to, float weight) { coarse.edges.push_back({to, weight}); });
    coarse.offsets.push_back(static_cast<std::int32_t>(coarse.edges.size()));
  }
  return coarse;
}

Graph shared_neighbours(const Nearest& neighbours, const Runner& runner) {
  const std::int64_t count = neighbours.count;
  const std::int64_t size = length(neighbours.points) / count;
  const std::int32_t* const near = neighbours.points.data();
  // A mutual pair is one edge of twice the weight, kept by its first point.
  std::vector<float> weights(size * count);
  runner.for_ranges(size, points_per_task, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<std::uint8_t> marks(size);
    for (auto i = begin; i < end; ++i) {
      for (auto e = i * count; e < (i + 1) * count; ++e) marks[near[e]] = 1;
      marks[i] = 128;
      for (auto e = i * count; e < (i + 1) * count; ++e) {
        int shared = 0;
        for (std::int64_t k = 0; k < count; ++k) shared += marks[near[near[e] * count + k]];
        const int mutual = shared / 128;
        if (mutual == 1 && near[e] < i) continue;
        weights[e] =
            static_cast<float>((1 + mutual) * ((1.0 + mutual + shared % 128) / count + min_weight));
      }
      for (auto e = i * count; e < (i + 1) * count; ++e) marks[near[e]] = 0;
      marks[i] = 0;
    }
  });
  Graph graph{std::vector<std::int32_t>(size + 1), {}};
  const auto each_end = [&](const auto& body) {
    for (std::int32_t i = 0; i < size; ++i) {
      for (auto e = i * count; e < (i + 1) * count; ++e) {
        if (weights[e] == 0) continue;
        body(i, near[e], weights[e]);
        body(near[e], i, weights[e]);
      }
    }
  };
  each_end([&](std::int32_t from, std::int32_t, float) { ++graph.offsets[from + 1]; });
  std::partial_sum(graph.offsets.begin(), graph.offsets.end(), graph.offsets.begin());
  graph.edges.resize(graph.offsets.back());
  auto next = graph.offsets;
  each_end([&](std::int32_t from, std::int32_t to, float weight) {
    graph.edges[next[from]++] = {to, weight};
  });
  return graph;
}

Labels communities(const Graph& graph, double resolution, std::uint64_t seed) {
  Random random(seed, 0);
  return louvain(graph, resolution, random);
}

Labels agreed_communities(const Graph& graph, double resolution, const Runner& runner) {
  std::vector<Labels> runs(num_searches);
  runner.for_each(num_searches,
                  [&](std::int64_t i, int) { runs[i] = communities(graph, resolution, i); });
  std::map<std::array<std::int32_t, num_searches>, std::int32_t> numbers;
  Labels cores;
  for (std::int32_t node = 0; node < graph.size(); ++node) {
    std::array<std::int32_t, num_searches> groups{};
    for (int i = 0; i < num_searches; ++i) groups[i] = runs[i][node];
    cores.push_back(numbers.emplace(groups, numbers.size()).first->second);
  }
  // The graph of the cores is small, so many searches of it cost little.
  const Graph coarse = graph.between(cores);
  std::pair<double, Labels> best(-1e30, {});
  for (int i = 0; i < 8 * num_searches; ++i) {
    Labels found = communities(coarse, resolution, i);
    best = std::max(best, {modularity(coarse.between(found), resolution), std::move(found)});
  }
  Labels labels = pick(best.second, cores);
  Random random(0, 0);
  move_nodes(graph, resolution, labels, random);
  compact(labels);
  return labels;
}

}  // namespace neurocensus
