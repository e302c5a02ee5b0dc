//===- Access.cpp - How an address moves along a loop ---------------------===//
//
// A length is tested by cutting the loop into runs of that length and asking
// the simplifier what depends on the position inside a run. The constants in
// the expression say which lengths are worth testing.
//
//===----------------------------------------------------------------------===//

#include "VTC/IndexMap/Access.h"

#include "Memo.h"
#include "Polynomial.h"
#include "Simplifier.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>
#include <set>

using namespace vtc;

static int64_t getKnownDivisor(const Term &term) {
  int64_t ofAtom = 1, product;
  if (term.atom.getKind() == Atom::Kind::Mod)
    ofAtom = std::gcd(getKnownDivisor(term.atom.getOperands()[0]),
                      getKnownDivisor(term.atom.getOperands()[1]));
  return llvm::MulOverflow(term.coefficient, ofAtom, product) ? term.coefficient
                                                              : product;
}

int64_t vtc::getKnownDivisor(const Expr &expr) {
  int64_t divisor = std::abs(expr.getConstantTerm());
  for (const Term &term : expr.getTerms())
    divisor = std::gcd(divisor, ::getKnownDivisor(term));
  return divisor;
}

namespace {
/// A domain in which loop `dim` counts runs, and a new loop steps inside one.
struct CutLoop {
  CutLoop(const Domain &original, unsigned dim, int64_t length)
      : dims(getIdentityCoords(original.getRank())), inner(original.getRank()) {
    Coords extents(original.getExtents());
    extents[dim] = (extents[dim] + length - 1).floorDiv(length);
    domain = Domain(extents);
    dims[dim] = dims[dim] * length + domain.addDim(length);
  }

  Domain domain;
  /// The original loops in terms of the new ones.
  Coords dims;
  unsigned inner;
};

/// The lengths from 2 to below `extent` that may be tested, longest first.
class Candidates {
public:
  explicit Candidates(int64_t extent) : extent(extent) {}

  void addDivisorsOf(int64_t number) {
    number = std::abs(number);
    for (int64_t factor = 1; factor < extent && factor <= number / factor;
         ++factor)
      if (number % factor == 0)
        for (int64_t length : {factor, number / factor})
          if (length > 1 && length < extent)
            lengths.insert(length);
  }

  /// Adds the factors of the divisors that apply to `dim` in `expr`.
  void addPeriods(const Expr &expr, unsigned dim) {
    expr.walk([&](const Atom &atom) {
      if (isDivision(atom) && atom.getOperands()[0].getCoefficient(dim) != 0)
        addDivisorsOf(atom.getOperands()[1].asConstant().value_or(1));
    });
  }

  auto begin() const { return lengths.begin(); }
  auto end() const { return lengths.end(); }

private:
  int64_t extent;
  std::set<int64_t, std::greater<>> lengths;
};
} // namespace

static int64_t getExtent(const Domain &domain, unsigned dim) {
  return std::max<int64_t>(domain.getExtents()[dim].asConstant().value_or(1),
                           1);
}

static bool isAffineIn(const Expr &expr, unsigned dim) {
  return llvm::none_of(expr.getTerms(), [&](const Term &term) {
    return term.atom.getKind() != Atom::Kind::Dim && term.atom.dependsOn(dim);
  });
}

static Run findRun(const Domain &domain, const Expr &expr, unsigned dim) {
  Expr simple = Simplifier(domain).simplify(expr);
  int64_t extent = getExtent(domain, dim);
  if (isAffineIn(simple, dim))
    return {extent, simple.getCoefficient(dim)};

  Candidates candidates(extent);
  candidates.addPeriods(simple, dim);
  for (int64_t length : candidates) {
    CutLoop cut(domain, dim, length);
    Expr inRun = Simplifier(cut.domain).simplify(simple.substitute(cut.dims));
    if (isAffineIn(inRun, cut.inner))
      return {length, inRun.getCoefficient(cut.inner)};
  }
  return {};
}

Run vtc::getRun(const Domain &domain, const Expr &expr, unsigned dim) {
  if (isAffineIn(expr, dim)) {
    int64_t extent = getExtent(domain, dim);
    return {extent,
            domain.getExtents()[dim] == Expr(1) ? 0 : expr.getCoefficient(dim)};
  }
  return memoize([&] { return findRun(domain, expr, dim); }, domain, expr, dim);
}

static int64_t findUniformLength(const Domain &domain, const Guard &guard,
                                 unsigned dim) {
  auto dependsOn = [](const std::optional<Guard> &guard, unsigned dim) {
    return guard && llvm::any_of(*guard, [&](const Expr &condition) {
             return condition.dependsOn(dim);
           });
  };
  std::optional<Guard> simple = domain.simplifyGuard(guard);
  int64_t extent = getExtent(domain, dim);
  if (!dependsOn(simple, dim))
    return extent;

  Candidates candidates(extent);
  for (const Expr &condition : *simple) {
    candidates.addPeriods(condition, dim);
    int64_t step = condition.getCoefficient(dim);
    if (step == 0)
      continue;
    // The condition changes at its constant, shifted by the other terms.
    int64_t threshold = condition.getConstantTerm() + (step < 0);
    candidates.addDivisorsOf(threshold);
    candidates.addDivisorsOf(llvm::divideCeilSigned(-threshold, step));
    for (const Term &term : condition.getTerms())
      candidates.addDivisorsOf(term.coefficient);
  }
  for (int64_t length : candidates) {
    CutLoop cut(domain, dim, length);
    Guard inRun(substitute(*simple, cut.dims));
    if (!dependsOn(cut.domain.simplifyGuard(inRun), cut.inner))
      return length;
  }
  return 1;
}

int64_t vtc::getUniformLength(const Domain &domain, const Guard &guard,
                              unsigned dim) {
  if (llvm::none_of(guard, [&](const Expr &e) { return e.dependsOn(dim); }))
    return getExtent(domain, dim);
  return memoize([&] { return findUniformLength(domain, guard, dim); }, domain,
                 guard, dim);
}

static int64_t findContiguousLength(const Domain &domain, const Expr &address,
                                    ArrayRef<unsigned> dims) {
  // If all the loops together do not move evenly, the inner ones still may.
  for (; !dims.empty(); dims = dims.drop_front()) {
    auto shape = llvm::map_to_vector(
        dims, [&](unsigned dim) { return getExtent(domain, dim); });
    Domain merged = domain;
    Expr flat = merged.addDim(std::accumulate(shape.begin(), shape.end(),
                                              int64_t(1), std::multiplies()));
    Coords loops = getIdentityCoords(domain.getRank());
    for (auto [dim, coord] : llvm::zip_equal(dims, delinearize(flat, shape)))
      loops[dim] = coord;
    Run run = findRun(merged, address.substitute(loops), *flat.asDim());
    if (run.stride == 1)
      return run.length;
  }
  return 1;
}

int64_t vtc::getContiguousLength(const Domain &domain, const Expr &address,
                                 ArrayRef<unsigned> dims) {
  return memoize([&] { return findContiguousLength(domain, address, dims); },
                 domain, address, llvm::to_vector(dims));
}

SmallVector<int64_t> vtc::findLoopSplit(const Domain &domain,
                                        ArrayRef<Expr> exprs, unsigned dim) {
  std::optional<int64_t> extent = domain.getExtents()[dim].asConstant();
  assert(extent && "loops have static extents");
  int64_t length = *extent;
  // An expression with no runs at all gains nothing from any split, and should
  // not keep the others from theirs.
  for (const Expr &expr : exprs)
    if (int64_t run = std::gcd(*extent, getRun(domain, expr, dim).length);
        run > 1)
      length = std::gcd(length, run);
  if (length <= 1 || length == *extent)
    return {*extent};

  CutLoop cut(domain, dim, length);
  SmallVector<int64_t> parts =
      findLoopSplit(cut.domain, substitute(exprs, cut.dims), dim);
  parts.push_back(length);
  return parts;
}
