// The parts of the search that work on points, each against a slow and obvious answer.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "cases.hpp"
#include "runtime/cholesky.hpp"
#include "search/graph.hpp"

namespace {

using namespace neurocensus;           // NOLINT(google-build-using-namespace)
using namespace neurocensus::testing;  // NOLINT(google-build-using-namespace)
using doctest::Approx;
using kernels::Points;

constexpr std::int32_t num_genes = 50;

template <class T>
bool close(const std::vector<T>& found, const std::vector<double>& wanted) {
  return std::equal(found.begin(), found.end(), wanted.begin(), wanted.end(),
                    [](T one, double other) { return one == Approx(other).epsilon(1e-4); });
}

using Matrix = std::vector<std::vector<float>>;

Graph graph_of(const Matrix& weights) {
  Graph graph;
  for (const auto& row : weights) {
    for (std::int32_t to = 0; to < length(row); ++to) {
      if (row[to] > 0) graph.edges.push_back({to, row[to]});
    }
    graph.offsets.push_back(static_cast<std::int32_t>(graph.edges.size()));
  }
  return graph;
}

double modularity(const Matrix& weights, const Labels& labels, double resolution) {
  std::vector<double> degrees(labels.size() + 1);
  double inside = 0;
  double total = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    for (std::size_t j = 0; j < labels.size(); ++j) {
      total += weights[i][j];
      degrees[labels[i]] += weights[i][j];
      inside += labels[i] == labels[j] ? weights[i][j] : 0;
    }
  }
  for (const double degree : degrees) inside -= resolution * degree * degree / total;
  return inside / total;
}

/// Node i is in group i % groups, within which edges are likelier.
Matrix planted_graph(Random& random, int size, int groups, double within, double between) {
  Matrix weights(size, std::vector<float>(size));
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < i; ++j) {
      if (random.uniform() < (i % groups == j % groups ? within : between))
        weights[i][j] = weights[j][i] = uniform(random, 1, 0.5, 1.5)[0];
    }
  }
  return weights;
}

}  // namespace

TEST_CASE("roots are taken and summed") {
  for_all_cases<Points>([](const Points& kernels, std::int64_t size, Random& random) {
    const auto genes = below(random, size, num_genes);
    auto values = uniform(random, size, 0, 20);
    const auto lifts = uniform(random, num_genes, 0, 1);
    const auto caps = uniform(random, num_genes, 1, 5);
    auto sums = uniform(random, 4 * num_genes, 0, 1);
    std::vector<double> wanted_sums(sums.begin(), sums.end());
    std::vector<double> roots;
    for (std::int64_t i = 0; i < size; ++i) {
      const double y = 0.75 * values[i];
      wanted_sums[4 * genes[i]] += 3 * y;
      wanted_sums[4 * genes[i] + 1] += 3 * std::sqrt(y);
      wanted_sums[4 * genes[i] + 2] += 1;
      roots.push_back(
          std::min<double>(std::sqrt(y * (1 - 0.25 * lifts[genes[i]])), caps[genes[i]]));
    }
    kernels.add_roots(sums.data(), genes.data(), values.data(), size, 0.75F, 3);
    CHECK(close(sums, wanted_sums));
    kernels.take_roots(lifts.data(), caps.data(), genes.data(), values.data(), size, 0.75F, -0.25F);
    CHECK(close(values, roots));
  });
}

TEST_CASE("rows multiply and update a table of points") {
  for_all_cases<Points>([](const Points& kernels, std::int64_t size, Random& random) {
    auto table = uniform(random, num_genes * point_width, -1, 1);
    const auto genes = below(random, size, num_genes);
    const auto values = uniform(random, size, 0, 2);
    const auto axes = static_cast<int>(std::min<std::int64_t>(size, point_width));
    const auto point = uniform(random, point_width, -1, 1);
    std::vector<double> projected(point_width);
    std::vector<double> multiplied(point_width);
    std::vector<double> updated(table.begin(), table.end());
    for (std::int64_t i = 0; i < size; ++i) {
      for (int k = 0; k < point_width; ++k) {
        projected[k] += values[i] * table[genes[i] * point_width + k];
        if (i < axes) multiplied[k] += values[i] * table[i * point_width + k];
        updated[genes[i] * point_width + k] += values[i] * point[k];
      }
    }
    std::vector<float> found(point_width, 7);
    kernels.project(table.data(), genes.data(), values.data(), size, found.data());
    CHECK(close(found, projected));
    kernels.multiply(table.data(), values.data(), axes, found.data());
    CHECK(close(found, multiplied));
    kernels.accumulate(table.data(), genes.data(), values.data(), size, point.data());
    CHECK(close(table, updated));
    const auto others = uniform(random, size, -1, 1);
    CHECK(kernels.dot(values.data(), others.data(), size) ==
          Approx(std::inner_product(values.begin(), values.end(), others.begin(), 0.0))
              .epsilon(1e-4));
  });
}

TEST_CASE("the moments of a root are near those of the negative binomial") {
  for_all_cases<Points>([](const Points& kernels, std::int64_t size, Random& random) {
    if (size > 40) return;
    auto rates = uniform(random, size, -6, 2);
    for (float& rate : rates) rate = std::exp(rate);
    const auto dispersions = uniform(random, size, 0.15, 1);
    std::vector<float> means(size);
    std::vector<float> variances(size);
    kernels.root_moments(rates.data(), dispersions.data(), 3, size, means.data(), variances.data());
    for (std::int64_t g = 0; g < size; ++g) {
      const double m = 3 * rates[g];
      const double r = 1 / dispersions[g];
      double mass = std::pow(r / (r + m), r);
      double root = 0;
      for (int x = 1; x < 500; ++x) {
        mass *= (x - 1 + r) / x * m / (r + m);
        root += mass * std::sqrt(x);
      }
      CHECK(means[g] == Approx(root).epsilon(0.06).scale(0));
      CHECK(variances[g] == Approx(m - root * root).epsilon(0.35).scale(0));
    }
  });
}

TEST_CASE("the nearest points are those that a sort finds") {
  constexpr int count = 5;
  constexpr float none = 1e9F;
  for (const InstructionSet set : supported_instruction_sets()) {
    const Runner runner({2, set, {}, {}});
    for (const int size : {1, 2, 5, 31, 32, 33, 270}) {
      for (const int num_axes : {1, 7, point_width}) {
        // Small whole numbers, so that distances are exact and ties are common.
        Random random(size, num_axes);
        PointList points(size);
        for (Point& point : points)
          std::copy_n(below(random, point_width, 9).begin(), point_width, point.begin());
        const Labels batches = num_axes == 7 ? below(random, size, 2) : Labels();
        const Nearest found = nearest_points(points, num_axes, count, batches, runner);
        bool exact = true;
        for (int i = 0; i < size; ++i) {
          std::vector<float> squares(size, none);
          for (int j = 0; j < size; ++j) {
            if (batches.empty() ? i == j : batches[i] == batches[j]) continue;
            const Point step = points[i] - points[j];
            squares[j] =
                std::inner_product(step.begin(), step.begin() + num_axes, step.begin(), 0.0F);
          }
          auto sorted = squares;
          std::sort(sorted.begin(), sorted.end());
          sorted.resize(count, none);
          // Of points that tie, any may be given, but none twice.
          for (int k = 0; k < count; ++k) {
            const std::int32_t j = found.points[i * count + k];
            exact &= (j < 0 ? none : std::exchange(squares[j], -1.0F)) == sorted[k];
            exact &= j < 0 || (sorted[k] != none && found.distances[i * count + k] == sorted[k]);
          }
        }
        CHECK(exact);
      }
    }
  }
}

TEST_CASE("communities are the planted ones, and no node would rather be in another") {
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    Random random(seed, 0);
    Labels planted = sequence(80);
    for (std::int32_t& label : planted) label %= 4;
    CHECK(communities(graph_of(planted_graph(random, 80, 4, 0.7, 0.03)), 1, seed) == planted);

    const Matrix weights = planted_graph(random, 24, 3, 0.5, 0.2);
    const double resolution = 0.5 + 0.25 * static_cast<double>(seed);
    const Labels labels = communities(graph_of(weights), resolution, seed);
    const double found = modularity(weights, labels, resolution);
    CHECK(found >= modularity(weights, Labels(24), resolution) - 1e-6);
    double best = found;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      for (const std::int32_t label : labels) {
        Labels moved = labels;
        moved[i] = label;
        best = std::max(best, modularity(weights, moved, resolution));
      }
    }
    // A node is looked at again only when one of its neighbours moves.
    CHECK(best < found + 0.01);
  }
  CHECK(communities(graph_of({{0, 0}, {0, 0}}), 1, 0) == Labels{0, 1});
  CHECK(communities(Graph(), 1, 0).empty());
}

TEST_CASE("a Cholesky root solves and whitens, and passes over a dependent row") {
  for (const int size : {1, 2, 9, 32}) {
    for (const bool dependent : {false, true}) {
      Random random(size, 0);
      Symmetric matrix{size};
      for (int draw = 0; draw < 3 * size; ++draw) {
        auto point = uniform(random, size, -1, 1);
        if (dependent) point[size / 2] = size > 1 ? 2 * point[0] : 0;
        for (int i = 0; i < size * size; ++i)
          matrix.values[i] += static_cast<double>(point[i / size]) * point[i % size];
      }
      const auto drawn = uniform(random, size, -1, 1);
      std::vector<double> answer(drawn.begin(), drawn.end());
      if (dependent) answer[size / 2] = 0;
      std::vector<double> product(size);
      for (int i = 0; i < size * size; ++i)
        product[i / size] += matrix.values[i] * answer[i % size];
      const Cholesky root(matrix);
      CHECK(close(root.solve(product), answer));

      const auto white = root.whiten(product);
      CHECK(std::inner_product(white.begin(), white.end(), white.begin(), 0.0) ==
            Approx(std::inner_product(answer.begin(), answer.end(), product.begin(), 0.0)));
      const auto columns = root.whitening(point_width);
      std::vector<double> by_columns(size);
      for (int i = 0; i < size * size; ++i)
        by_columns[i % size] += columns[i / size * point_width + i % size] * product[i / size];
      CHECK(close(by_columns, white));
    }
  }
}
