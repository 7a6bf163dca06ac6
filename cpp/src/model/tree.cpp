#include "neurocensus/tree.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"
#include "model/ward.hpp"
#include "runtime/basics.hpp"

namespace neurocensus {
namespace {

/// The order of leaves that minimises the distance between neighbours (Bar-Joseph et al. 2001).
class LeafOrder {
 public:
  LeafOrder(Tree& tree, const Distances& distances, const Runner& runner)
      : tree_(&tree),
        distances_(&distances),
        count_(static_cast<std::int32_t>(distances.size())),
        lengths_(count_, std::vector<double>(count_)) {
    for (std::int32_t leaf = 0; leaf < count_; ++leaf) members_.push_back({leaf});
    for (const Join& join : tree.joins) {
      fill_lengths(join, runner);
      auto members = members_[join.left];
      members.insert(members.end(), members_[join.right].begin(), members_[join.right].end());
      std::sort(members.begin(), members.end());
      members_.push_back(std::move(members));
    }
  }

  /// Turns the tree's branches, putting the end with the greater weight first.
  void apply(const std::vector<double>& weights) {
    const Join root = tree_->joins.back();
    auto [first, last] = best_pair(members_[root.left], members_[root.right],
                                   [&](auto i, auto j) { return lengths_[i][j]; });
    if (weights[last] > weights[first]) std::swap(first, last);
    tree_->leaves.clear();
    lay_out(2 * count_ - 2, first, last);
  }

 private:
  using Leaves = std::vector<std::int32_t>;

  template <class Cost>
  static std::pair<std::int32_t, std::int32_t> best_pair(const Leaves& left, const Leaves& right,
                                                         const Cost& cost) {
    std::pair best(left[0], right[0]);
    for (const auto i : left) {
      for (const auto j : right) {
        if (cost(i, j) < cost(best.first, best.second)) best = {i, j};
      }
    }
    return best;
  }

  [[nodiscard]] bool holds(std::int32_t node, std::int32_t leaf) const {
    return std::binary_search(members_[node].begin(), members_[node].end(), leaf);
  }

  /// The leaves that can end `node` when `leaf` starts it.
  [[nodiscard]] const Leaves& far_ends(std::int32_t node, std::int32_t leaf) const {
    if (node < count_) return members_[node];
    const Join& join = tree_->joins[node - count_];
    return members_[holds(join.left, leaf) ? join.right : join.left];
  }

  void fill_lengths(const Join& join, const Runner& runner) {
    constexpr double far = std::numeric_limits<double>::infinity();
    std::vector<double> to_start(count_);
    for (const auto i : members_[join.left]) {
      runner.poll();
      const Leaves& ends = far_ends(join.left, i);
      for (const auto start : members_[join.right]) {
        to_start[start] = far;
        for (const auto end : ends) {
          to_start[start] = std::min(to_start[start], lengths_[i][end] + (*distances_)[start][end]);
        }
      }
      for (const auto j : members_[join.right]) {
        double length = far;
        for (const auto start : far_ends(join.right, j)) {
          length = std::min(length, to_start[start] + lengths_[j][start]);
        }
        lengths_[i][j] = lengths_[j][i] = length;
      }
    }
  }

  void lay_out(std::int32_t node, std::int32_t first, std::int32_t last) {
    if (node < count_) return tree_->leaves.push_back(node);
    Join& join = tree_->joins[node - count_];
    if (!holds(join.left, first)) std::swap(join.left, join.right);
    const auto [end, start] =
        best_pair(far_ends(join.left, first), far_ends(join.right, last), [&](auto i, auto j) {
          return lengths_[first][i] + (*distances_)[i][j] + lengths_[j][last];
        });
    lay_out(join.left, first, end);
    lay_out(join.right, start, last);
  }

  Tree* tree_;
  const Distances* distances_;
  std::int32_t count_;
  Distances lengths_;  ///< Of the shortest order from one leaf to another, within their branch.
  std::vector<Leaves> members_;
};

/// The best order takes cubic time, and no eye follows more leaves than this.
constexpr std::size_t max_ordered_leaves = 500;

}  // namespace

void order_leaves(Tree& tree, const Distances& distances, const std::vector<double>& weights,
                  const Runner& runner) {
  if (tree.joins.empty()) return;
  if (weights.size() <= max_ordered_leaves) {
    return LeafOrder(tree, distances, runner).apply(weights);
  }
  tree.leaves.clear();
  for (Labels pending{static_cast<std::int32_t>(2 * tree.joins.size())}; !pending.empty();) {
    const std::int32_t node = pending.back();
    pending.pop_back();
    if (node < length(weights)) {
      tree.leaves.push_back(node);
    } else {
      const Join& join = tree.joins[node - weights.size()];
      pending.insert(pending.end(), {join.right, join.left});
    }
  }
}

std::vector<std::int32_t> number_leaves(Tree& tree) {
  const auto numbers = positions(tree.leaves);
  for (Join& join : tree.joins) {
    for (std::int32_t* node : {&join.left, &join.right}) {
      if (*node < length(numbers)) *node = numbers[*node];
    }
  }
  std::sort(tree.leaves.begin(), tree.leaves.end());
  return numbers;
}

Tree cluster_tree(const Model& model, const Execution& execution) {
  model.validate();
  const Runner runner(execution);
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  const std::int64_t count = model.num_clusters();
  const std::int64_t size = length(model.genes);
  const auto dispersions = pick(model.dispersions, model.genes);
  std::vector<std::vector<float>> means(count);
  std::vector<std::vector<float>> log_p(count, std::vector<float>(size));
  for (std::int64_t k = 0; k < count; ++k) {
    for (const std::int32_t g : model.genes) {
      means[k].push_back(
          static_cast<float>(model.typical_depth * model.means[k * model.num_genes + g]));
    }
    kernels.log_p(means[k].data(), dispersions.data(), size, log_p[k].data());
  }
  const Distances distances = all_distances(count, runner, [&](std::int64_t i, std::int64_t j) {
    return kernels.divergence(means[i].data(), log_p[i].data(), means[j].data(), log_p[j].data(),
                              size);
  });
  Tree tree = ward_tree(distances, model.priors);
  order_leaves(tree, distances, model.priors, runner);
  return tree;
}

std::vector<std::int32_t> cut_tree(const Tree& tree, std::int32_t num_groups) {
  const std::int64_t count = length(tree.leaves);
  if (num_groups < 1 || num_groups > count) {
    throw std::invalid_argument("The number of groups must be from 1 to that of the clusters, " +
                                std::to_string(count) + ".");
  }
  Sets sets(2 * count - 1);
  for (std::int64_t i = 0; i < count - num_groups; ++i) {
    for (const std::int32_t child : {tree.joins[i].left, tree.joins[i].right}) {
      require(child >= 0 && child < count + i, "The tree is damaged.");
      sets.join(child, static_cast<std::int32_t>(count + i));
    }
  }
  Labels groups = sets.labels();
  groups.resize(count);
  return groups;
}

void reorder(Model& model, const std::vector<std::int32_t>& order) {
  std::vector<double> priors;
  std::vector<float> means;
  means.reserve(model.means.size());
  for (const std::int32_t k : order) {
    priors.push_back(model.priors[k]);
    const auto row = model.means.begin() + k * model.num_genes;
    means.insert(means.end(), row, row + model.num_genes);
  }
  model.priors = std::move(priors);
  model.means = std::move(means);
}

Tree put_in_order(Model& model, std::vector<std::int32_t>& numbers, const Runner& runner) {
  Tree tree = cluster_tree(model, runner.nested());
  reorder(model, tree.leaves);
  numbers = number_leaves(tree);
  return tree;
}

}  // namespace neurocensus
