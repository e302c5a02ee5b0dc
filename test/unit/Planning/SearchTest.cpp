//===- SearchTest.cpp - Minimising a sum of local costs -------------------===//

#include "VTC/Planning/Search.h"

#include "llvm/ADT/Sequence.h"

#include <gtest/gtest.h>
#include <random>

using namespace vtc;

namespace {

/// Factors with arbitrary prices. Where its first variable has option 0, a
/// factor ignores the others, as a kernel does what lies behind a copy.
class RandomProblem : public SearchProblem {
public:
  RandomProblem(unsigned seed, unsigned numEdges, unsigned maxWidth,
                unsigned reach)
      : random(seed) {
    while (numEdges) {
      numOptions.push_back(2 + random() % std::min(numEdges, 3U));
      numEdges -= numOptions.back() - 1;
    }
    unsigned count = numOptions.size();
    for (unsigned first : llvm::seq(count)) {
      Factor factor{{first}, static_cast<double>(random() % 10)};
      for (unsigned width = random() % maxWidth; width; --width)
        if (unsigned other = first + random() % reach;
            other < count && !llvm::is_contained(factor.variables, other))
          factor.variables.push_back(other);
      factors.push_back(factor);
      salts.push_back(random());
    }
  }

  Price getPrice(unsigned factor, const Assignment &options) override {
    ++numPrices;
    llvm::ArrayRef<unsigned> variables = factors[factor].variables;
    llvm::SmallBitVector matters(variables.size(), options[variables.front()]);
    matters.set(0);
    uint64_t mixed = salts[factor];
    for (unsigned place : matters.set_bits())
      mixed = (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15 +
              options[variables[place]];
    mixed = (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15;
    return {factors[factor].floor + static_cast<double>(mixed >> 57), matters};
  }

  Assignment guess() override { return Assignment(numOptions.size(), 1); }

  double getCost(const Assignment &options) {
    double sum = 0;
    for (unsigned factor : llvm::seq(factors.size()))
      if (factors[factor].applies(options))
        sum += getPrice(factor, options).cost;
    return sum;
  }

  std::mt19937 random;
  std::vector<uint64_t> salts;
  unsigned numPrices = 0;
};

TEST(Search, EqualsExhaustiveSearchUpToSixteenEdges) {
  for (unsigned seed : llvm::seq(1000)) {
    RandomProblem problem(seed, 1 + seed % 16, 5, 16);
    SearchResult found = search(problem);
    EXPECT_EQ(found.cost, searchExhaustively(problem)->cost) << seed;
    EXPECT_EQ(found.cost, problem.getCost(found.options)) << seed;
    EXPECT_EQ(found.cost, found.lowerBound) << seed;
  }
}

TEST(Search, AFactorCountsOnlyUnderItsConditions) {
  for (unsigned seed : llvm::seq(500)) {
    RandomProblem problem(seed, 1 + seed % 12, 5, 12);
    for (SearchProblem::Factor &factor : problem.factors)
      for (unsigned variable : factor.variables)
        if (problem.random() % 4 == 0)
          factor.conditions.emplace_back(variable, problem.random() % 2);
    SearchResult found = search(problem);
    EXPECT_EQ(found.cost, searchExhaustively(problem)->cost) << seed;
    EXPECT_EQ(found.cost, problem.getCost(found.options)) << seed;
    EXPECT_EQ(found.cost, found.lowerBound) << seed;
  }
}

TEST(Search, SolvesALongChainExactly) {
  RandomProblem problem(1, 600, 3, 3);
  SearchResult found = search(problem);
  EXPECT_EQ(found.cost, found.lowerBound);
  EXPECT_EQ(found.cost, problem.getCost(found.options));
}

TEST(Search, BoundsATangleThatItCannotSolve) {
  RandomProblem problem(2, 400, 6, 200);
  SearchResult found = search(problem);
  EXPECT_EQ(found.cost, problem.getCost(found.options));
  EXPECT_LT(found.lowerBound, found.cost);
  EXPECT_LT(found.cost, problem.getCost(problem.guess()));
}

TEST(Search, AFactorTooWideForATableCountsAsItsFloor) {
  for (unsigned seed : llvm::seq(3)) {
    RandomProblem problem(seed, 17, 1, 1);
    problem.numOptions.assign(17, 2);
    problem.factors.push_back({llvm::to_vector(llvm::seq(17U)), 5});
    problem.salts.push_back(seed);
    SearchResult found = search(problem);
    double optimum = searchExhaustively(problem)->cost;
    EXPECT_LE(found.lowerBound, optimum);
    EXPECT_GE(found.cost, optimum);
  }
}

TEST(Search, TwinsArePricedOnce) {
  RandomProblem problem(0, 0, 1, 1);
  problem.numOptions.assign(100, 3);
  problem.salts.assign(100, 7);
  for (unsigned variable : llvm::seq(100))
    problem.factors.push_back(
        {{variable}, 0, variable ? std::optional(0U) : std::nullopt});
  SearchResult found = search(problem);
  EXPECT_LE(problem.numPrices, 3U);
  EXPECT_EQ(found.cost, problem.getCost(found.options));
}

} // namespace
