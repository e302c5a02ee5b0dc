//===- Questions.cpp - Equal, injective, disjoint, in bounds --------------===//
//
// `Yes` comes from a proof on the normal form, or from trying every point of a
// small domain. `No` needs a point that shows it, whatever the symbols and the
// index tensors hold.
//
//===----------------------------------------------------------------------===//

#include "Cells.h"
#include "Memo.h"
#include "Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>
#include <set>

using namespace vtc;
using Index = IndexMap::Index;

namespace {
/// The coordinates of a piece, on one conjunction of its cover.
struct Region {
  const Domain *domain;
  const Piece *piece;
  Guard cell;
};
} // namespace

static SmallVector<Region>
getRegions(const IndexMap &map, function_ref<bool(const Piece &)> isWanted) {
  SmallVector<Region> regions;
  for (auto [position, piece] : llvm::enumerate(map.getPieces()))
    if (isWanted(piece))
      for (Guard &cell : getCover(map, position))
        regions.push_back({&map.getDomain(), &piece, std::move(cell)});
  return regions;
}

static SmallVector<Region> getRegions(const IndexMap &map, unsigned source) {
  return getRegions(map, [&](const Piece &piece) {
    return piece.isSource() && piece.source == source;
  });
}

static bool isStaticMap(const IndexMap &map) {
  bool result = true;
  map.forEachExpr([&](const Expr &expr) { result &= isStatic(expr); });
  return result;
}

/// Runs `test` on points of a static map and the places that they reach.
static Answer
testPlaces(const IndexMap &map,
           function_ref<bool(ArrayRef<int64_t>, const Piece &)> test) {
  if (map.getDomain().isEmpty())
    return Answer::Yes;
  if (!isStaticMap(map))
    return Answer::Unknown;
  bool overflowed = false;
  Answer answer = testPoints(Ranges(map.getDomain()).getBox(),
                             [&](ArrayRef<int64_t> index) {
                               std::optional<Piece> place = map.apply({index});
                               overflowed |= !place;
                               return !place || test(index, *place);
                             });
  return overflowed && answer == Answer::Yes ? Answer::Unknown : answer;
}

//===----------------------------------------------------------------------===//
// Disjointness and injectivity
//===----------------------------------------------------------------------===//

/// Shows that no index of `lhs` and index of `rhs` have equal coordinates.
static bool provesDisjoint(const Region &lhs, const Region &rhs) {
  Domain both = *lhs.domain;
  Coords rhsDims;
  for (const Expr &extent : rhs.domain->getExtents())
    rhsDims.push_back(both.addDim(extent));

  Guard meeting = lhs.cell;
  meeting.append(substitute(rhs.cell, rhsDims));
  for (auto [left, right] :
       llvm::zip_equal(lhs.piece->coords, rhs.piece->coords)) {
    Expr difference = left - right.substitute(rhsDims);
    meeting.append({difference, -difference});
  }
  return Simplifier(both, meeting).isInfeasible();
}

static Answer checkDisjoint(const IndexMap &map, const IndexMap &other,
                            unsigned source, unsigned otherSource) {
  unsigned firstLookup = map.getNumLookups();
  IndexMap apart = other.renumber(
      {}, llvm::to_vector(
              llvm::seq(firstLookup, firstLookup + other.getNumLookups())));
  SmallVector<Region> theirs = getRegions(apart, otherSource);
  if (llvm::all_of(getRegions(map, source), [&](const Region &ours) {
        return llvm::all_of(theirs, [&](const Region &region) {
          return provesDisjoint(ours, region);
        });
      }))
    return Answer::Yes;

  std::set<Coords> reached;
  Answer sawAll = testPlaces(map, [&](auto, const Piece &place) {
    if (place.isSource() && place.source == source)
      reached.insert(place.coords);
    return true;
  });
  Answer avoids = testPlaces(other, [&](auto, const Piece &place) {
    return !place.isSource() || place.source != otherSource ||
           !reached.count(place.coords);
  });
  return avoids == Answer::Yes ? sawAll : avoids;
}

Answer IndexMap::isDisjointFrom(const IndexMap &other, unsigned source,
                                unsigned otherSource) const {
  return memoize(
      [&] { return checkDisjoint(*this, other, source, otherSource); }, *this,
      other, source, otherSource);
}

static bool provesInjective(const IndexMap &map) {
  SmallVector<Region> regions = getRegions(map, std::mem_fn(&Piece::isSource));
  for (auto [position, region] : llvm::enumerate(regions)) {
    if (!solveForIndex(map.getDomain(), region.cell, region.piece->coords))
      return false;
    for (const Region &earlier : ArrayRef(regions).take_front(position))
      if (earlier.piece->source == region.piece->source &&
          !provesDisjoint(earlier, region))
        return false;
  }
  return true;
}

static Answer searchCollision(const IndexMap &map,
                              std::pair<Index, Index> &collision) {
  // A dimension that nothing depends on collides whatever the lookups hold.
  std::optional<SmallVector<int64_t>> shape = map.getDomain().getStaticShape();
  std::optional<ArrayRef<Expr>> coords = map.getSingleCoords();
  if (shape && coords && !map.getDomain().isEmpty()) {
    for (auto [dim, extent] : llvm::enumerate(*shape)) {
      if (extent == 1 ||
          llvm::any_of(*coords, [&](auto &c) { return c.dependsOn(dim); }))
        continue;
      collision.first = collision.second = Index(shape->size(), 0);
      collision.second[dim] = 1;
      return Answer::No;
    }
  }

  std::map<std::pair<unsigned, Coords>, Index> firstAt;
  return testPlaces(map, [&](ArrayRef<int64_t> index, const Piece &place) {
    if (!place.isSource())
      return true;
    const Index &first =
        firstAt.try_emplace({place.source, place.coords}, index).first->second;
    if (ArrayRef(first) == index)
      return true;
    collision = {first, Index(index)};
    return false;
  });
}

Answer IndexMap::isInjective() const {
  auto check = [&] {
    std::pair<Index, Index> collision;
    return provesInjective(*this) ? Answer::Yes
                                  : searchCollision(*this, collision);
  };
  return memoize(check, *this);
}

std::optional<std::pair<Index, Index>> IndexMap::findCollision() const {
  std::pair<Index, Index> collision;
  if (isInjective() != Answer::No)
    return std::nullopt;
  searchCollision(*this, collision);
  return collision;
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

/// Whether `piece` of `map`, and no earlier one, is shown to apply at `index`.
static Answer appliesAt(const IndexMap &map, const Piece &piece,
                        ArrayRef<int64_t> index) {
  for (const Piece &candidate : map.getPieces()) {
    if (!isStatic(candidate.guard))
      return Answer::Unknown;
    bool holds = holdsAt(candidate.guard, index);
    if (holds || &candidate == &piece)
      return holds && &candidate == &piece ? Answer::Yes : Answer::No;
  }
  llvm_unreachable("the piece is not of this map");
}

static Answer checkBounds(const IndexMap &map, const Domain &sourceDomain,
                          unsigned source, IndexMap::OutOfBounds &fault) {
  Answer answer = Answer::Yes;
  for (const Region &region : getRegions(map, source)) {
    Simplifier known(map.getDomain(), region.cell);
    for (auto [dim, coord, extent] :
         llvm::enumerate(region.piece->coords, sourceDomain.getExtents())) {
      if (known.proves(coord) && known.proves(extent - 1 - coord))
        continue;
      if (!isStatic(coord) || !map.getDomain().getStaticShape()) {
        answer = Answer::Unknown;
        continue;
      }
      Answer tried = testPoints(known.getRanges().getBox(), [&](auto index) {
        Answer applies = appliesAt(map, *region.piece, index);
        if (applies == Answer::No)
          return true;
        std::optional<int64_t> value = coord.evaluate({index});
        if (applies == Answer::Unknown || !value ||
            (*value >= 0 && !extent.asConstant())) {
          answer = Answer::Unknown;
          return true;
        }
        fault = {Index(index), unsigned(dim), *value};
        return *value >= 0 && *value < *extent.asConstant();
      });
      if (tried == Answer::No)
        return tried;
      if (tried == Answer::Unknown)
        answer = tried;
    }
  }
  return answer;
}

Answer IndexMap::isInBounds(const Domain &sourceDomain, unsigned source) const {
  auto check = [&] {
    OutOfBounds fault;
    return checkBounds(*this, sourceDomain, source, fault);
  };
  return memoize(check, *this, sourceDomain, source);
}

std::optional<IndexMap::OutOfBounds>
IndexMap::findOutOfBounds(const Domain &sourceDomain, unsigned source) const {
  OutOfBounds fault;
  if (isInBounds(sourceDomain, source) != Answer::No)
    return std::nullopt;
  checkBounds(*this, sourceDomain, source, fault);
  return fault;
}

//===----------------------------------------------------------------------===//
// Equality and contiguity
//===----------------------------------------------------------------------===//

static bool provesEqual(const IndexMap &lhs, const IndexMap &rhs) {
  auto any = [](const Piece &) { return true; };
  SmallVector<Region> rhsRegions = getRegions(rhs, any);
  for (const Region &left : getRegions(lhs, any)) {
    for (const Region &right : rhsRegions) {
      Simplifier known(lhs.getDomain(), left.cell);
      for (const Expr &condition : right.cell)
        known.assume(condition);
      if (!known.isInfeasible() && !agree(known, *left.piece, *right.piece))
        return false;
    }
  }
  return true;
}

Answer IndexMap::isEqualTo(const IndexMap &other) const {
  if (domain != other.domain) {
    bool differs = getRank() != other.getRank() ||
                   (domain.getStaticShape() && other.domain.getStaticShape());
    return differs ? Answer::No : Answer::Unknown;
  }
  if (*this == other || provesEqual(*this, other))
    return Answer::Yes;
  if (!isStaticMap(other))
    return Answer::Unknown;
  return testPlaces(*this, [&](ArrayRef<int64_t> index, const Piece &place) {
    return other.apply({index}) == place;
  });
}

std::optional<Expr>
IndexMap::getContiguousOffset(const Domain &sourceDomain) const {
  std::optional<ArrayRef<Expr>> coords = getSingleCoords();
  if (!coords)
    return std::nullopt;
  Expr offset = domain.simplify(
      linearize(*coords, sourceDomain.getExtents()) -
      linearize(getIdentityCoords(getRank()), domain.getExtents()));
  if (offset.hasDim())
    return std::nullopt;
  return offset;
}
