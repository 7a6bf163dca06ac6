#include <doctest/doctest.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "model/moments.hpp"
#include "neurocensus/source.hpp"
#include "runtime/random.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)

// Three cells and four genes:  1 0 2 0 / 0 0 0 0 / 0 3 0 4
const std::vector<float> values{1, 2, 3, 4};
const std::vector<std::int32_t> genes{0, 2, 1, 3};
const std::vector<std::int64_t> offsets{0, 2, 2, 4};

// A view of a temporary would dangle, so it must not compile.
template <class Values, class = void>
constexpr bool can_view = false;
template <class Values>
constexpr bool
    can_view<Values, std::void_t<decltype(CountsView{
                         1, 1, Layout::dense_by_cell, std::declval<Values>(), {}, {}})>> = true;
static_assert(can_view<std::vector<float>&> && can_view<const std::vector<int>&>);
static_assert(!can_view<std::vector<float>> && !can_view<const std::vector<int>>);
static_assert(!std::is_assignable_v<ArrayView&, std::vector<float>>);

/// Storage of a user's own, which can only fetch.
class Fetching final : public CountSource {
 public:
  explicit Fetching(const CountSource& source) : source_(&source) {}
  [[nodiscard]] std::int64_t num_cells() const override { return source_->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const override { return source_->num_genes(); }
  [[nodiscard]] SparseRows fetch(const CellList& cells, const Execution& execution) const override {
    return source_->fetch(cells, execution);
  }

 private:
  const CountSource* source_;
};

void check_counts(const CountSource& source) {
  const Execution execution{2, InstructionSet::best, {}, {}};
  const SparseRows sample = source.fetch({2, 1, 0, 2}, execution);
  CHECK(sample.offsets == std::vector<std::int64_t>{0, 2, 2, 4, 6});
  CHECK(sample.genes == std::vector<std::int32_t>{1, 3, 0, 2, 1, 3});
  CHECK(sample.values == std::vector<float>{3, 4, 1, 2, 3, 4});
  CHECK(source.depths({1, 10, 100, 1000}, execution) == std::vector<float>{201, 0, 4030});
  GroupSums sums(2);
  tally(source, {{0, unassigned, 0, 2}, {2, 0, 1, 4}}, sums, Runner(execution));
  CHECK(sums[0] == GeneSums{1, 0, -3, -1.5, 2, 1, -4, -3});
  CHECK(sums[1] == GeneSums{0, 0, 3, 1.5, 0, 0, 4, 3});
  CHECK_THROWS_AS((void)source.fetch({3}, execution), std::invalid_argument);
  CHECK_THROWS_AS(tally(source, {{3, unassigned, 0, 1}}, sums, Runner(execution)),
                  std::invalid_argument);
}

/// The counts in a temporary file, in chunks of three that are stored out of order.
struct Stored {
  std::filesystem::path path = std::filesystem::temp_directory_path() /
                               ("neurocensus-" + std::to_string(std::random_device()()));

  Stored() {
    const std::int16_t words[] = {4, 0, 0, 1, 2, 3, 0, 2, 1, 3};
    std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(words), sizeof words);
  }
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;
  ~Stored() { std::filesystem::remove(path); }

  [[nodiscard]] CountsFile file() const {
    return {4, offsets, {path, ElementType::int16, 3, {6, 0}}, {path, ElementType::int16, 4, {12}}};
  }
};

}  // namespace

TEST_CASE("every layout holds the same counts") {
  check_counts(*memory_source({3, 4, Layout::csr, values, genes, offsets}));

  const std::vector<std::uint8_t> by_cell{1, 0, 2, 0, 0, 0, 0, 0, 0, 3, 0, 4};
  check_counts(*memory_source({3, 4, Layout::dense_by_cell, by_cell, {}, {}}));

  const std::vector<double> by_gene{1, 0, 0, 0, 0, 3, 2, 0, 0, 0, 0, 4};
  check_counts(*memory_source({3, 4, Layout::dense_by_gene, by_gene, {}, {}}));

  const std::vector<std::int64_t> columns{1, 3, 2, 4};
  const std::vector<std::int64_t> cells{0, 2, 0, 2};
  const std::vector<std::int32_t> starts{0, 1, 2, 3, 4};
  check_counts(*memory_source({3, 4, Layout::csc, columns, cells, starts}));
}

TEST_CASE("unsorted, repeated and zero entries are tidied") {
  const std::vector<float> parts{1.5, 1, 0.5, 0, 4, 3};
  const std::vector<std::int32_t> indices{2, 0, 2, 1, 3, 1};
  const std::vector<std::int32_t> starts{0, 3, 4, 6};
  check_counts(*memory_source({3, 4, Layout::csr, parts, indices, starts}));
}

TEST_CASE("bad values, indices and offsets are refused") {
  const auto refuses = [](const CountsView& counts) {
    CHECK_THROWS_AS((void)memory_source(counts)->depths({1, 1, 1, 1}, {}), std::invalid_argument);
  };
  using Limits = std::numeric_limits<float>;
  for (const float bad : {-1.0F, Limits::quiet_NaN(), Limits::infinity()}) {
    const std::vector<float> spoilt{1, 2, bad, 4};
    refuses({3, 4, Layout::csr, spoilt, genes, offsets});
  }
  for (const std::int64_t bad : {-1LL, 4LL, (1LL << 32) + 1}) {
    const std::vector<std::int64_t> indices{0, 2, bad, 1};
    refuses({3, 4, Layout::csr, values, indices, offsets});
    const std::vector<std::int32_t> starts{0, 1, 2, 3, 4};
    refuses({3, 4, Layout::csc, values, indices, starts});
  }
  for (const std::vector<std::int32_t>& bad :
       {std::vector{0, 3, 2, 4}, {0, 2, 2, 5}, {-1, 2, 2, 4}, {0, 2, 4}}) {
    refuses({3, 4, Layout::csr, values, genes, bad});
  }
  refuses({3, 4, Layout::dense_by_cell, values, {}, {}});
}

TEST_CASE("a file is read across its chunks, and refused once cut short") {
  const Stored stored;
  const auto source = file_source(stored.file());
  check_counts(*source);
  CountsFile overlong = stored.file();
  overlong.offsets.back() = 5;
  CHECK_THROWS_AS((void)file_source(overlong), std::invalid_argument);
  std::filesystem::resize_file(stored.path, 18);
  CHECK_THROWS_AS((void)source->fetch({2}, {}), std::invalid_argument);
}

TEST_CASE("memory, a file and a user's storage give the same sums, to many threads at once") {
  // Rows from empty to longer than a run, and more cells than a block that is fetched.
  constexpr std::int64_t num_cells = 20000;
  Random random(0, 0);
  SparseRows rows{40000, {0}, {}, {}};
  std::vector<Move> moves;
  GroupSums expected(3, GeneSums(2 * rows.num_genes));
  for (std::int64_t cell = 0; cell < num_cells; ++cell) {
    const auto group = static_cast<std::int32_t>(random.below(4)) - 1;
    if (group >= 0) moves.push_back({cell, unassigned, group, 4});
    const std::int64_t size = cell % 1999 == 0 ? random.below(rows.num_genes) : random.below(9);
    for (std::int32_t gene = 0; gene < size; ++gene) {
      rows.genes.push_back(gene);
      const float value = rows.values.emplace_back(1 + random.below(50));
      if (group < 0) continue;
      expected[group][2 * gene] += value;
      expected[group][2 * gene + 1] += value * (value - 1) / 4;
    }
    rows.offsets.push_back(length(rows.values));
  }
  const Stored stored;
  const std::int64_t size = length(rows.values);
  std::ofstream(stored.path, std::ios::binary)
      .write(reinterpret_cast<const char*>(rows.values.data()), 4 * size)
      .write(reinterpret_cast<const char*>(rows.genes.data()), 4 * size);
  const auto memory = memory_source(rows.view());
  const auto file = file_source({rows.num_genes,
                                 rows.offsets,
                                 {stored.path, ElementType::float32, size, {0}},
                                 {stored.path, ElementType::int32, size, {4 * size}}});
  const Fetching own(*file);
  const std::vector<float> weights(rows.num_genes, 1);
  for (const CountSource* source :
       std::vector<const CountSource*>{memory.get(), file.get(), &own}) {
    std::vector<GroupSums> found(3);
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back(
          [&, i] { tally(*source, moves, found[i], Runner({1 + i, {}, {}, {}})); });
    }
    for (std::thread& thread : threads) thread.join();
    for (const GroupSums& sums : found) CHECK(sums == expected);
    CHECK(source->depths(weights, {}) == memory->depths(weights, {}));
  }
}
