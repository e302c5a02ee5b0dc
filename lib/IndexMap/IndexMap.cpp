//===- IndexMap.cpp - Building, simplifying and composing maps ------------===//

#include "VTC/IndexMap/IndexMap.h"

#include "Cells.h"
#include "Memo.h"
#include "Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/bit.h"

#include <set>

using namespace vtc;

static std::pair<size_t, uint64_t> getBits(const FillValue &fill) {
  return {fill.index(),
          std::visit([](auto v) { return llvm::bit_cast<uint64_t>(v); }, fill)};
}

bool Piece::operator==(const Piece &other) const {
  return kind == other.kind && source == other.source &&
         getBits(fill) == getBits(other.fill) && guard == other.guard &&
         coords == other.coords;
}

namespace vtc {
llvm::hash_code hash_value(const IndexMap &map) {
  llvm::hash_code hash = llvm::hash_value(map.domain.getExtents());
  for (const Piece &piece : map.pieces)
    hash =
        llvm::hash_combine(hash, piece.kind, piece.source, getBits(piece.fill),
                           ArrayRef(piece.guard), ArrayRef(piece.coords));
  return hash;
}
} // namespace vtc

//===----------------------------------------------------------------------===//
// Construction
//===----------------------------------------------------------------------===//

IndexMap::IndexMap(Domain domain, ArrayRef<Piece> pieces)
    : domain(std::move(domain)), pieces(pieces) {
  assert(!pieces.empty() && pieces.back().guard.empty() &&
         "the pieces must cover the domain");
}

IndexMap IndexMap::get(const Domain &domain, ArrayRef<Expr> coords) {
  IndexMap map(domain, Piece::getSource(0, coords));
  return memoize([&] { return map.simplify(); }, map);
}

IndexMap IndexMap::getIdentity(const Domain &domain) {
  Coords coords = getIdentityCoords(domain.getRank());
  if (!domain.getStaticShape() || domain.isEmpty())
    return get(domain, coords);
  // The planner asks this often, and there is little to simplify.
  for (auto [coord, extent] : llvm::zip_equal(coords, domain.getExtents()))
    if (extent == 1)
      coord = 0;
  return IndexMap(domain, Piece::getSource(0, coords));
}

IndexMap IndexMap::getReshape(const Domain &domain, const Domain &source) {
  Expr offset =
      linearize(getIdentityCoords(domain.getRank()), domain.getExtents());
  return get(domain, delinearize(offset, source.getExtents()));
}

IndexMap IndexMap::getTranspose(const Domain &source,
                                ArrayRef<int64_t> permutation) {
  Domain domain;
  Coords coords(source.getRank());
  for (int64_t dim : permutation)
    coords[dim] = domain.addDim(source.getExtents()[dim]);
  return get(domain, coords);
}

IndexMap IndexMap::getSlice(const Domain &domain, ArrayRef<Expr> offsets,
                            ArrayRef<Expr> strides) {
  Coords coords;
  for (auto [dim, offset, stride] : llvm::enumerate(offsets, strides))
    coords.push_back(offset + stride * Expr::dim(dim));
  return get(domain, coords);
}

IndexMap IndexMap::getConcat(ArrayRef<Domain> sources, unsigned axis) {
  Coords extents(sources.front().getExtents());
  std::vector<Piece> pieces;
  Expr end = 0;
  for (auto [position, source] : llvm::enumerate(sources)) {
    Coords coords = getIdentityCoords(extents.size());
    coords[axis] = coords[axis] - end;
    end = end + source.getExtents()[axis];
    pieces.push_back(
        Piece::getSource(position, coords, {end - 1 - Expr::dim(axis)}));
  }
  pieces.back().guard.clear();
  extents[axis] = end;
  return IndexMap(Domain(extents), pieces).simplify();
}

IndexMap IndexMap::getPad(const Domain &source, ArrayRef<Expr> low,
                          ArrayRef<Expr> high, const Piece &outside) {
  Domain domain;
  Piece inside = Piece::getSource(0, {});
  for (auto [extent, before, after] :
       llvm::zip_equal(source.getExtents(), low, high)) {
    Expr coord = domain.addDim(before + extent + after) - before;
    inside.coords.push_back(coord);
    inside.guard.append({coord, extent - 1 - coord});
  }
  return IndexMap(domain, {inside, outside}).simplify();
}

//===----------------------------------------------------------------------===//
// Inspection
//===----------------------------------------------------------------------===//

std::optional<ArrayRef<Expr>> IndexMap::getSingleCoords() const {
  if (pieces.size() != 1 || !pieces.front().isSource())
    return std::nullopt;
  return ArrayRef(pieces.front().coords);
}

Guard IndexMap::getAssumptions(unsigned index) const {
  return vtc::getAssumptions(domain, getPieces().take_front(index),
                             pieces[index].guard);
}

void IndexMap::forEachExpr(function_ref<void(const Expr &)> visit) const {
  llvm::for_each(domain.getExtents(), visit);
  for (const Piece &piece : pieces) {
    llvm::for_each(piece.guard, visit);
    llvm::for_each(piece.coords, visit);
  }
}

static unsigned countPositions(const IndexMap &map, Atom::Kind kind) {
  unsigned count = 0;
  map.forEachExpr([&](const Expr &expr) {
    expr.walk([&](const Atom &atom) {
      if (atom.getKind() == kind)
        count = std::max(count, atom.getPosition() + 1);
    });
  });
  return count;
}

unsigned IndexMap::getNumSources() const {
  unsigned count = 0;
  for (const Piece &piece : pieces)
    if (piece.isSource())
      count = std::max(count, piece.source + 1);
  return count;
}

unsigned IndexMap::getNumLookups() const {
  return countPositions(*this, Atom::Kind::Lookup);
}

unsigned IndexMap::getNumSymbols() const {
  return countPositions(*this, Atom::Kind::Symbol);
}

bool IndexMap::has(Piece::Kind kind) const {
  return llvm::any_of(pieces, [&](const Piece &p) { return p.kind == kind; });
}

std::optional<Piece> IndexMap::apply(const Point &point) const {
  for (const Piece &piece : pieces) {
    std::optional<int64_t> value = 0;
    for (const Expr &condition : piece.guard)
      if (value = condition.evaluate(point); !value || *value < 0)
        break;
    if (!value)
      return std::nullopt;
    if (*value < 0)
      continue;

    Piece place = {piece.kind, {}, piece.source, {}, piece.fill};
    for (const Expr &coord : piece.coords) {
      if (!(value = coord.evaluate(point)))
        return std::nullopt;
      place.coords.push_back(*value);
    }
    return place;
  }
  llvm_unreachable("the last piece has no guard");
}

//===----------------------------------------------------------------------===//
// Simplification
//===----------------------------------------------------------------------===//

/// The lookups whose range `piece` checks.
static std::set<Atom> getChecks(Simplifier &known, const Piece &piece) {
  std::set<Atom> checks;
  if (llvm::any_of(piece.coords, std::mem_fn(&Expr::hasLookup)))
    for (const Expr &coord : known.simplifyKeepingChecks(piece.coords))
      coord.walk([&](const Atom &atom) {
        if (atom.getKind() == Atom::Kind::Lookup)
          checks.insert(atom);
      });
  return checks;
}

bool vtc::agree(Simplifier &known, const Piece &lhs, const Piece &rhs) {
  return lhs.kind == rhs.kind && lhs.source == rhs.source &&
         getBits(lhs.fill) == getBits(rhs.fill) &&
         llvm::equal(lhs.coords, rhs.coords,
                     [&](const Expr &a, const Expr &b) {
                       return known.provesEqual(a, b);
                     }) &&
         getChecks(known, lhs) == getChecks(known, rhs);
}

/// Removes piece `index` if the piece that would then take all its points
/// agrees with it, or can be made to.
static bool mergeIntoLater(const Domain &domain, std::vector<Piece> &pieces,
                           unsigned index) {
  const Piece &piece = pieces[index];
  auto isAlike = [&](const Piece &other) {
    return other.kind == piece.kind && other.source == piece.source;
  };
  if (llvm::none_of(llvm::drop_begin(pieces, index + 1), isAlike))
    return false;
  auto getKnown = [&](unsigned i) {
    return Simplifier(domain,
                      getAssumptions(domain, ArrayRef(pieces).take_front(i),
                                     pieces[i].guard));
  };

  Simplifier here = getKnown(index);
  for (unsigned later = index + 1; later < pieces.size(); ++later) {
    Piece &heir = pieces[later];
    std::optional<Guard> overlap = here.simplifyGuard(heir.guard);
    if (!overlap)
      continue;
    if (!overlap->empty() || !isAlike(heir))
      return false;
    if (!agree(here, piece, heir)) {
      // A narrow heir has had the values that its guard fixes folded in.
      Simplifier there = getKnown(later);
      if (!agree(there, piece, heir))
        return false;
      heir.coords = piece.coords;
    }
    pieces.erase(pieces.begin() + index);
    return true;
  }
  return false;
}

/// Simplifies each piece by what the earlier ones leave to it.
static std::vector<Piece> simplifyEach(const Domain &domain,
                                       ArrayRef<Piece> pieces) {
  std::vector<Piece> kept;
  bool hasCompoundGuard = false;
  for (const Piece &piece : pieces) {
    std::optional<Guard> guard =
        domain.simplifyGuard(piece.guard, getAssumptions(domain, kept, {}));
    if (!guard)
      continue;
    Simplifier known(domain, getAssumptions(domain, kept, *guard));
    if (known.isInfeasible())
      continue;
    if (hasCompoundGuard)
      if (auto cells = getCells(domain, kept, *guard); cells && cells->empty())
        continue;

    hasCompoundGuard |= guard->size() > 1;
    kept.push_back({piece.kind, *guard, piece.source,
                    known.simplifyKeepingChecks(piece.coords), piece.fill});
    if (guard->empty())
      break;
  }

  if (kept.empty()) {
    // The domain is empty. Naming a source keeps the operand of an op alive.
    const Piece *source = llvm::find_if(pieces, std::mem_fn(&Piece::isSource));
    kept.push_back(source == pieces.end() ? pieces.back() : *source);
    llvm::fill(kept.back().coords, Expr(0));
  }
  // Whatever followed the last piece was shown never to apply.
  kept.back().guard.clear();
  return kept;
}

IndexMap IndexMap::simplify() const {
  std::vector<Piece> simple = simplifyEach(domain, pieces);
  bool merged = false;
  for (unsigned index = simple.size() - 1; index-- > 0;)
    merged |= mergeIntoLater(domain, simple, index);
  IndexMap result(domain, simple);
  return merged ? result.simplify() : result;
}

//===----------------------------------------------------------------------===//
// Renaming and composition
//===----------------------------------------------------------------------===//

IndexMap IndexMap::replace(
    function_ref<std::optional<Expr>(const Atom &)> replacement) const {
  IndexMap result = *this;
  Coords extents(domain.getExtents());
  for (Expr &extent : extents)
    extent = extent.replace(replacement);
  result.domain = Domain(extents);
  for (Piece &piece : result.pieces)
    for (Expr &expr : llvm::concat<Expr>(piece.guard, piece.coords))
      expr = expr.replace(replacement);
  return result;
}

IndexMap IndexMap::renumber(ArrayRef<unsigned> sources,
                            ArrayRef<unsigned> lookups,
                            ArrayRef<unsigned> symbols) const {
  auto rename = [&](const Atom &atom) -> std::optional<Expr> {
    if (atom.getKind() == Atom::Kind::Lookup && !lookups.empty())
      return Expr(Atom(atom.getKind(), lookups[atom.getPosition()],
                       atom.getOperands()));
    if (atom.getKind() == Atom::Kind::Symbol && !symbols.empty())
      return Expr::symbol(symbols[atom.getPosition()]);
    return std::nullopt;
  };
  auto keepsAll = [](ArrayRef<unsigned> list) {
    return llvm::equal(list, llvm::seq<unsigned>(list.size()));
  };
  IndexMap result =
      keepsAll(lookups) && keepsAll(symbols) ? *this : replace(rename);
  if (!sources.empty())
    for (Piece &piece : result.pieces)
      if (piece.isSource())
        piece.source = sources[piece.source];
  return result;
}

static SmallVector<Atom> getLookups(ArrayRef<Expr> exprs) {
  SmallVector<Atom> lookups;
  for (const Expr &expr : exprs)
    expr.walk([&](const Atom &atom) {
      if (atom.getKind() == Atom::Kind::Lookup)
        lookups.push_back(atom);
    });
  return lookups;
}

static std::optional<IndexMap> compose(const IndexMap &map,
                                       const IndexMap &next, unsigned source) {
  const Domain &domain = map.getDomain();
  std::vector<Piece> composed;
  SmallVector<unsigned> checkedTensors;
  for (const Piece &first : map.getPieces()) {
    if (!first.isSource() || first.source != source) {
      composed.push_back(first);
      continue;
    }
    assert(first.coords.size() == next.getRank() && "ranks differ");
    SmallVector<Atom> lookups = getLookups(first.coords);
    for (const Atom &lookup : lookups)
      checkedTensors.push_back(lookup.getPosition());

    for (const Piece &second : next.getPieces()) {
      Piece piece = {second.kind, first.guard, second.source,
                     substitute(second.coords, first.coords), second.fill};
      piece.guard.append(substitute(second.guard, first.coords));
      // An index out of range must fail even if `next` is a broadcast.
      for (const Atom &lookup : llvm::reverse(lookups))
        if (!piece.coords.empty() &&
            !llvm::is_contained(getLookups(piece.coords), lookup))
          piece.coords.front() = piece.coords.front() + getCheck(lookup);
      composed.push_back(std::move(piece));
    }
  }

  IndexMap result = IndexMap(domain, composed).simplify();
  bool fits = result.getPieces().size() <= IndexMap::kMaxPieces;
  result.forEachExpr([&](const Expr &expr) {
    fits &= expr.getSize() <= IndexMap::kMaxExprSize && !expr.hasOverflow();
    if (expr.hasLookup())
      for (const Atom &lookup : getLookups(expr))
        llvm::erase(checkedTensors, lookup.getPosition());
  });
  // A fill or a source of rank 0 has no coordinate to carry a check.
  if (!fits || (!checkedTensors.empty() && !domain.isEmpty()))
    return std::nullopt;
  return result;
}

std::optional<IndexMap> IndexMap::then(const IndexMap &next,
                                       unsigned source) const {
  return memoize([&] { return compose(*this, next, source); }, *this, next,
                 source);
}
