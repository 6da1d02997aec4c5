"""The R code of the exported scripts. `r_script` fills in each @name."""

READ = """\
rows <- read.csv("@file", colClasses = "character", check.names = FALSE, encoding = "UTF-8")
in_order <- function(x, first = NULL) factor(x, union(intersect(first, x), na.omit(x)))
logit <- qlogis
@types"""

MODELS = """\
# Repeats this analysis in R. Run it in its own folder: Rscript analysis.R
suppressPackageStartupMessages({ @libraries })
options(contrasts = c("contr.sum", "contr.poly"))
emm_options(msg.interaction = FALSE, pbkrtest.limit = Inf, lmerTest.limit = Inf)
@read

# lme4 stops a little short of the maximum by default, which can move a p in its fourth decimal.
@control
fit_to <- function(outcome, d) switch(EXPR = outcome,
  @fits
)
comparisons <- list(
  @comparisons
)
adjust <- "@adjust"

@functions
anova_table <- mean_tables <- contrast_tables <- rank_tables <- NULL
for (outcome in unique(rows$outcome)) try({
  d <- droplevels(rows[rows$outcome == outcome, ])
  d$value <- get(d$scale[1], mode = "function")(d$value)
  m <- prepared(parts_of(fit_to(outcome, d), d))
  if (exists("counted")) m$counted <- counted(m)
  anova_table <- rbind(anova_table, f_table(m, outcome))
  mean_tables[[outcome]] <- lapply(comparisons, mean_table, m = m)  # on the test scale
  contrast_tables[[outcome]] <- lapply(comparisons, contrast_table, m = m)
  if (exists("rank_table")) rank_tables[[outcome]] <- lapply(comparisons, rank_table, m = m)
})
fdr <- function(p) p.adjust(p, "BH")
anova_table$adj.p.value <- ave(anova_table$p.value, anova_table$term, FUN = fdr)
print(contrast_tables)
if (length(rank_tables)) print(rank_tables)
print(anova_table, row.names = FALSE)
"""

# What every method shares. Each then defines prepared, f_test and estimates.
TABLES = """\
parts_of <- function(fit, d) {
  fixed <- delete.response(terms(fit))
  X <- model.matrix(fixed, d)
  beta <- if (inherits(fit, "lm")) na.omit(coef(fit)) else nlme::fixef(fit)
  groups <- if (inherits(fit, "merMod")) lme4::getME(fit, "flist") else as.list(fit$groups)
  list(fit = fit, d = d, fixed = fixed, X = X, kept = colnames(X) %in% names(beta), beta = c(beta),
       groups = groups)
}
cluster_of <- function(m) {  # The sets of rows that no grouping links to each other.
  cluster <- seq_len(nrow(m$X))
  repeat {
    before <- cluster
    for (group in m$groups) cluster <- ave(cluster, group, FUN = min)
    if (all(cluster == before)) return(cluster)
  }
}
constant_within <- function(x, group) {
  x <- as.matrix(x)
  all(x == x[match(group, group), , drop = FALSE])
}

# A term's type III hypothesis. With an empty cell, it is the general one of SAS.
hypothesis <- function(m, term) {
  has <- attr(m$fixed, "factors")
  frame <- model.frame(m$fixed, m$d)
  is_factor <- vapply(frame, is.factor, TRUE)
  if (all(m$kept)) {
    own <- diag(ncol(m$X))[attr(m$X, "assign") == term, , drop = FALSE]
    is_main <- sum(has[, term] > 0) == 1  # With no intercept, it can have a column for each level.
    if (is_main && nrow(own) == nlevels(frame[[which(has[, term] > 0)]])) return(own)
    from_first <- function(v) {
      n <- nlevels(frame[[v]])
      if (has[v, term] == 2) diag(n) else cbind(-1, diag(n - 1)) %*% contr.sum(n)
    }
    parts <- lapply(rev(which(has[, term] > 0 & is_factor)), from_first)
    return(Reduce(kronecker, parts, diag(1)) %*% own)
  }
  span <- function(A) if (length(A)) with(svd(A), u[, d > 1e-8, drop = FALSE]) else A[, 0]
  outside <- function(A, B) A - span(B) %*% crossprod(span(B), A)
  basis <- qr.Q(qr(m$X[, m$kept, drop = FALSE]))
  cells <- function(terms) Reduce(cbind, lapply(terms, function(j) {
    A <- matrix(1, nrow(frame))
    for (v in frame[has[, j] > 0]) {
      v <- if (is.factor(v)) diag(nlevels(v))[v, ] else cbind(as.numeric(v))
      A <- do.call(cbind, lapply(seq_len(ncol(v)), function(k) A * v[, k]))
    }
    crossprod(basis, A) / max(norm(A, "F"), 1e-300)
  }), t(basis)[, 0])
  inside <- has[, term] > 0
  contains <- apply(has > 0, 2, function(j) all(j[inside]) && all(j == inside | is_factor))
  others <- cells(which(!contains))
  if (attr(m$fixed, "intercept")) others <- cbind(others, colSums(basis) / sqrt(nrow(basis)))
  above <- cells(setdiff(which(contains), term))
  above <- above %*% span(t(outside(above, cbind(others, cells(term)))))
  t(span(outside(cells(term), cbind(others, above)))) %*% crossprod(basis, m$X)
}

f_table <- function(m, outcome) {
  terms <- attr(m$fixed, "term.labels")
  do.call(rbind, lapply(seq_along(terms), function(term) {
    L <- hypothesis(m, term)
    test <- if (nrow(L)) f_test(m, L, terms[term]) else c(NA, NA)
    data.frame(outcome, term = terms[term], num.df = nrow(L), den.df = test[[2]],
               statistic = test[[1]],
               p.value = pf(test[[1]], nrow(L), test[[2]], lower.tail = FALSE))
  }))
}
wald <- function(m, L, V) {
  L <- L[, m$kept, drop = FALSE]
  drop(crossprod(L %*% m$beta, solve(L %*% as.matrix(V) %*% t(L), L %*% m$beta))) / nrow(L)
}

# emmeans's means, or their differences, with the standard errors and df of `mode`.
emmeans_of <- function(m, by, differences, mode) {
  grid <- suppressMessages(
    emmeans(m$fit, by, data = m$d, nesting = NULL, lmer.df = mode, offset = 0)
  )
  n_means <- nrow(unique(grid@@grid[grid@@misc$pri.vars]))
  if (differences) grid <- pairs(grid)
  table <- data.frame(summary(grid, infer = FALSE), check.names = FALSE)
  if (is.null(table$df)) table$df <- Inf
  structure(table, L = grid@@linfct, n_means = n_means)
}
mean_table <- function(by, m) estimates(m, by, FALSE)
contrast_table <- function(by, m) {
  table <- estimates(m, by, TRUE)
  k <- attr(table, "n_means")
  table$t.ratio <- table$estimate / table$SE
  table$unadjusted <- table$p.value <- 2 * pt(-abs(table$t.ratio), table$df)
  if (k > 2 && adjust == "tukey") table$p.value <- mapply(tukey, abs(table$t.ratio), k, table$df)
  if (k > 2 && adjust == "holm") {
    family <- (seq_len(nrow(table)) - 1) %/% choose(k, 2)
    table$p.value <- ave(table$p.value, family, FUN = function(p) p.adjust(p, "holm", choose(k, 2)))
  }
  table
}
tukey <- function(t, k, df) {  # ptukey is rough with few df, and has no value below 2.
  if (is.na(t + df) || df > 10) return(ptukey(sqrt(2) * t, k, df, lower.tail = FALSE))
  tail <- function(u) ptukey(t * sqrt(2 * qchisq(u^4, df) / df), k, Inf, lower.tail = FALSE)
  integrate(function(u) 4 * u^3 * tail(u), 0, 1, rel.tol = 1e-7, stop.on.error = FALSE)$value
}
"""

LINEAR = """\
model_f_test <- function(m, L, term) {
  if (!length(m$groups)) return(c(wald(m, L, vcov(m$fit, complete = FALSE)), df.residual(m$fit)))
  L <- L[, m$kept, drop = FALSE]
  contestMD(m$fit, L / max(abs(L)), ddf = "@ddf", eps = 1e-14)[c("F value", "DenDF")]
}
model_estimates <- function(m, by, differences) emmeans_of(m, by, differences, tolower("@ddf"))
"""

# For the methods that count df. counted(m) gives a covariance V, and a df for each coefficient.
COUNTED = """\
least_df <- function(L, df) min(df[colSums(abs(L) > 1e-9 * max(abs(L))) > 0])
model_f_test <- function(m, L, term) {
  if (inherits(m$fit, "lme")) return(anova(m$fit, type = "marginal")[term, c("F-value", "denDF")])
  with(m$counted, c(wald(m, L, V), least_df(L, df)))
}
model_estimates <- function(m, by, differences) {
  table <- emmeans_of(m, by, differences, "asymptotic")
  if (inherits(m$fit, "lme")) return(table)
  L <- attr(table, "L")
  K <- L[, m$kept, drop = FALSE]
  table$df <- ifelse(is.na(table$SE), NA, apply(L, 1, function(l) least_df(rbind(l), m$counted$df)))
  table$SE <- ifelse(is.na(table$SE), NA, sqrt(rowSums(K %*% as.matrix(m$counted$V) * K)))
  table
}
"""

CONTAINMENT = """\
# nlme cannot fit a design with an empty cell, so lme4 does, with df counted as nlme counts them.
is_filled <- function(fixed, d) with(qr(model.matrix(fixed, d)), rank == length(pivot))
counted <- function(m) {
  if (inherits(m$fit, "lme")) return(NULL)
  strata <- c(m$groups[order(vapply(m$groups, nlevels, 1))], list(factor(seq_len(nrow(m$X)))))
  term <- attr(m$X, "assign")
  outermost <- function(j) Position(function(s) constant_within(m$X[, term == j], s), strata)
  home <- vapply(term, outermost, 1)
  sizes <- diff(c(sum(term == 0), vapply(strata, nlevels, 1)))
  df <- sizes - tabulate(home[m$kept & term > 0], length(strata))
  df <- ifelse(term == 0, if (length(m$groups)) sizes[1] else df, ifelse(df > 0, df, NA)[home])
  list(V = vcov(m$fit, complete = FALSE), df = df)
}
"""

LINEAR_CONTROL = """\
best_of_two <- function(par, fn, lower, upper, control) {  # One start can stick at a variance of 0.
  starts <- list(par, nloptwrap(par, fn, lower, upper)$par)
  ends <- lapply(starts, minqa::bobyqa, fn, lower, upper, list(rhobeg = 0.2, rhoend = 1e-10))
  end <- ends[[which.min(sapply(ends, `[[`, "fval"))]]
  list(par = end$par, fval = end$fval, conv = 0)
}
control <- lme4::lmerControl(best_of_two)"""

GENERALISED_CONTROL = """\
thorough <- function(par, fn, lower, upper, control) {
  descend <- function(from, axes = diag(length(from))) {
    safe <- function(x) tryCatch(fn(drop(from + axes %*% x)), error = function(e) 1e10)
    drop(from + axes %*% nlminb(0 * from, safe)$par)
  }
  par <- descend(par)
  for (i in which(lower == 0 & abs(par) < 0.01)) {  # A zero variance can be a lesser maximum.
    other <- descend(replace(par, i, 0.5))
    if (fn(other) < fn(par) - 1e-4) par <- other
  }
  for (round in 1:2) {  # Along the axes of the curvature, a predictor's unit does not matter.
    curvature <- eigen(optimHess(par, fn, control = list(ndeps = rep(1e-4, length(par)))))
    par <- descend(par, t(t(curvature$vectors) / sqrt(pmax(abs(curvature$values), 1))))
  }
  list(par = par, fval = fn(par), conv = 0)
}
control <- glmerControl(c(nloptwrap, thorough), boundary.tol = 0, tolPwrss = 1e-13)"""

ASYMPTOTIC = """\
# This is vcov(fit), but with the random effects' modes found in full. glmer stops a step short of
# them, which moves its standard errors by up to a few parts in a thousand.
counted <- function(m) {
  fit <- m$fit
  df <- rep(Inf, ncol(m$X))
  if (!length(m$groups)) return(list(V = vcov(fit, complete = FALSE), df = df))
  part <- getME(fit, c("X", "Z", "y", "offset", "u", "Lambdat", "Lind"))
  top <- unlist(getME(fit, c("theta", "beta")))
  fixed <- seq_along(top) > length(top) - length(m$beta)
  half_deviance <- function(par) {
    part$Lambdat@@x <- par[part$Lind]
    A <- as.matrix(Matrix::tcrossprod(part$Z, part$Lambdat))
    u <- as.numeric(part$u)
    for (step in 1:4) {
      mu <- family(fit)$linkinv(drop(part$offset + part$X %*% par[fixed] + A %*% u))
      H <- crossprod(A * sqrt(weights(fit) * family(fit)$variance(mu))) + diag(ncol(A))
      u <- u + drop(solve(H, crossprod(A, weights(fit) * (part$y - mu)) - u))
    }
    (sum(family(fit)$dev.resids(part$y, mu, weights(fit)), u^2) + determinant(H)$modulus) / 2
  }
  units <- diag(0.1, length(top))
  units[fixed, fixed] <- solve(getME(fit, "RX"))
  curvature <- optimHess(0 * top, function(x) half_deviance(drop(top + units %*% x)))
  list(V = (units %*% solve(curvature, t(units)))[fixed, fixed], df = df)
}
"""

BETWEEN_WITHIN = """\
# With too few clusters: Wald tests, widened for overdispersion, on between-within df.
counted <- function(m) {
  groups <- if (length(m$groups)) m$groups else list(factor(seq_len(nrow(m$X))))
  is_constant <- matrix(sapply(groups, function(g) apply(m$X, 2, constant_within, g)), ncol(m$X))
  df <- vapply(groups, nlevels, 1) - colSums(is_constant & m$kept)
  dispersion <- sum(residuals(m$fit, "pearson")^2) / (nrow(m$X) - length(m$beta))
  list(V = max(1, dispersion) * tcrossprod(m$root),
       df = pmax(apply(is_constant, 1, function(inside) min(df[inside], max(df))), 1))
}
"""

MODEL_BASED = """\
prepared <- identity
f_test <- model_f_test
estimates <- model_estimates
"""

ROBUST = """\
# Cluster-robust tests. The covariance is CR2 on the whitened rows, and the df are Welch's, with
# Huynh's correction for terms with several df. What the clusters cannot tell is left to the model.
spread_by <- c(@spread_by)
modelled_terms <- c(@modelled_terms)

prepared <- function(m) {
  fit <- m$fit
  X <- m$X[, m$kept, drop = FALSE]
  variance <- family(fit)$variance(fitted(fit))
  w <- variance * (if (is.null(weights(fit))) 1 else weights(fit)) / sigma_of(fit)^2
  X <- X * sqrt(w)
  e <- residuals(fit, "response") / variance * sqrt(w)
  cluster <- cluster_of(m)
  members <- split(seq_len(nrow(X)), cluster)
  if (length(m$groups)) A <- getME(fit, "Z") %*% getME(fit, "Lambda") * (sigma_of(fit) * sqrt(w))
  information <- lapply(members, function(i) {
    x <- X[i, , drop = FALSE]
    if (!length(m$groups)) return(crossprod(x))
    a <- A[i, , drop = FALSE]
    a <- as.matrix(a[, Matrix::colSums(abs(a)) > 0, drop = FALSE])
    if (!ncol(a)) return(crossprod(x))
    crossprod(x) - crossprod(x, a) %*% solve(crossprod(a) + diag(ncol(a)), crossprod(a, x))
  })
  # In these coordinates, the model's covariance of the estimates is the identity.
  m$root <- solve(chol(Reduce(`+`, information)))
  if (length(members) < @min_clusters || 2 * max(lengths(members)) > nrow(X)) return(m)
  scores <- rowsum(X * e, cluster) %*% m$root
  m$clusters <- lapply(seq_along(members), function(j) {
    I <- t(m$root) %*% information[[j]] %*% m$root
    axes <- eigen(I, symmetric = TRUE)
    is_alone <- 1 - axes$values < @negligible
    inflation <- ifelse(is_alone, 0, 1 / sqrt(abs(1 - axes$values)))
    list(I = I, score = scores[j, ] - I %*% colSums(scores), alone = axes$vectors[, is_alone],
         correction = axes$vectors %*% (inflation * t(axes$vectors)),
         square = sum(e[members[[j]]]^2), free = 1 - sum(diag(I)))
  })
  whole <- Filter(function(x) constant_within(x, cluster), m$d[spread_by])
  cells <- do.call(paste, c(list(character(nrow(X))), unname(lapply(whole, xtfrm))))
  m$strata <- split(seq_along(members), cells[sort(unique(cluster))])
  labels <- c("", attr(m$fixed, "term.labels"))[attr(m$X, "assign") + 1]
  m$modelled <- labels %in% modelled_terms & length(m$groups) > 0
  m
}
sigma_of <- function(fit) if (family(fit)$family == "gaussian") sigma(fit) else 1

# The mean robust variance of L's functions over the model's, and the two df of F.
spread <- function(m, L) {
  if (is.null(m$clusters) || max(abs(L[, !m$modelled])) <= 1e-9 * max(abs(L))) return(NA)
  C <- qr.Q(qr(t(L[, m$kept, drop = FALSE] %*% m$root), tol = 1e-14))
  q <- ncol(C)
  total <- function(parts, f) Reduce(`+`, lapply(parts, f))
  tr <- function(S) sum(diag(S))
  concentration <- function(S) (sum(S^2) + 1e-100) / (tr(S)^2 + 1e-100)
  own <- function(k) t(C) %*% k$I %*% C
  shared <- function(k) k$I %*% k$correction %*% C
  all_shared <- total(m$clusters, function(k) tcrossprod(shared(k)))
  strata <- lapply(m$strata, function(members) {
    ks <- m$clusters[members]
    E <- total(ks, own)
    if (length(m$groups) || family(m$fit)$family != "gaussian") {
      lone <- total(ks, function(k) sum(crossprod(k$alone, C)^2))
      S <- total(ks, function(k) tcrossprod(t(C) %*% k$correction %*% k$score))
      df <- sum(E^2) / max(1e-300, total(ks, function(k) {
        h <- shared(k)
        sum(own(k)^2) + sum(h * all_shared %*% h) - sum(crossprod(h)^2)
      }))
    } else {  # With one row for each animal, a group has one spread.
      free <- total(ks, function(k) k$free)
      lone <- if (free < @negligible) tr(E) else 0
      S <- E * total(ks, function(k) k$square) / max(free, @negligible)
      df <- max(free, @negligible) * concentration(E)
    }
    r <- concentration(S)
    r <- min(max(if (df > 1.5) (df * r - 1) / (df + 1 - 2 * r) else r, concentration(E)), 1)
    noise <- r * tr(S)^2 / (df + 2 * r)
    list(S = S, lone = lone, noise = noise, bias = sum(S^2) - df * noise,
         if_equal = sum(E^2) / max(df, @negligible), of_pairs = tr(E) * (length(ks) <= 2))
  })
  sum_of <- function(name) total(strata, function(g) g[[name]])
  S <- sum_of("S")
  if (sum_of("lone") > @negligible || tr(S) / q < @negligible) return(NA)
  if (sum_of("of_pairs") > 0.501 * q && q^2 / sum_of("if_equal") < @min_df_of_pairs) return(NA)
  square <- tr(S)^2 - 2 * sum_of("noise")
  c(tr(S) / q, min(max(square / (sum(S^2) - sum_of("bias")), 1), q),
    max(min(square / sum_of("noise"), q^2 / sum_of("if_equal")), 1))
}

f_test <- function(m, L, term) {
  s <- spread(m, L)
  if (anyNA(s)) return(model_f_test(m, L, term))
  p <- pf(wald(m, L, tcrossprod(m$root)) / s[1], s[2], s[3], lower.tail = FALSE, log.p = TRUE)
  c(qf(p, nrow(L), s[3], lower.tail = FALSE, log.p = TRUE), s[3])  # F on the term's own df
}
estimates <- function(m, by, differences) {
  table <- emmeans_of(m, by, differences, "asymptotic")
  delayedAssign("by_model", model_estimates(m, by, differences))
  for (i in which(!is.na(table$SE))) {
    L <- attr(table, "L")[i, , drop = FALSE]
    s <- spread(m, L)
    table[i, c("SE", "df")] <- if (anyNA(s)) by_model[i, c("SE", "df")] else
      c(sqrt(s[1] * sum((L[, m$kept] %*% m$root)^2)), s[3])
  }
  table
}
"""

RANKS = """\
# Wilcoxon's tests, on each independent unit's mean at each level.
rank_table <- function(by, m) {
  sides <- if (length(by[[2]]) == 3 && by[[2]][[1]] == "|") as.list(by[[2]])[-1] else list(by[[2]])
  cells <- lapply(sides, function(side) interaction(m$d[all.vars(side)], sep = ":"))
  within <- if (length(cells) == 2) cells[[2]] else factor(character(nrow(m$d)))
  means <- tapply(m$d$value / max(abs(m$d$value)), list(cluster_of(m), cells[[1]], within), mean)
  p_of <- function(x, y) {
    both <- !is.na(x + y)
    is_paired <- 2 * sum(both) > sum(!is.na(x) | !is.na(y))
    samples <- lapply(if (is_paired) list(x - y) else list(x[!both], y[!both]), round, @decimals)
    if (min(lengths(lapply(samples, na.omit))) < 2) return(NA)
    suppressWarnings(do.call(wilcox.test, samples)$p.value)
  }
  pairs <- combn(nlevels(cells[[1]]), 2)
  do.call(rbind, lapply(seq_len(nlevels(within)), function(k) {
    p <- apply(pairs, 2, function(pair) p_of(means[, pair[1], k], means[, pair[2], k]))
    data.frame(within = levels(within)[k], level1 = colnames(means)[pairs[1, ]],
               level2 = colnames(means)[pairs[2, ]], unadjusted = p,
               p.value = p.adjust(p, "holm", length(p)))
  }))
}
"""

CORRELATIONS = """\
# Repeats these correlations in R. Run it in its own folder: Rscript analysis.R
@read
control <- ~ @control
clusters <- c(@clusters)
x <- c(@x)
y <- c(@y)
pairs <- if (is.null(y)) t(combn(x, 2)) else cbind(rep(x, each = length(y)), y)

# Which animals share a litter or a cage, once the controls are taken out.
patterns_of <- function(d, basis) {
  B <- qr.resid(basis, diag(nrow(d)))
  patterns <- list(B)
  for (labels in d[clusters]) {
    codes <- ifelse(is.na(labels), -seq_along(labels), match(labels, labels))
    tried <- c(patterns, list(B %*% outer(codes, codes, "==") %*% B))
    if (min(eigen(crossprod(sapply(tried, c)))$values) > 1e-6) patterns <- tried
  }
  sapply(patterns, c)
}

# A variable's covariance between animals, with each grouping's share by the method of moments.
covariance <- function(v, patterns) {
  fits <- lapply(seq_len(2^ncol(patterns) - 1), function(subset) {
    K <- patterns[, which(intToBits(subset) > 0), drop = FALSE]
    shares <- solve(crossprod(K), crossprod(K, c(outer(v, v))))
    K %*% shares * all(shares >= 0)
  })
  best <- fits[[which.max(vapply(fits, function(fit) sum(fit^2), 1))]]
  best / sum(patterns[, 1] * best)
}

# The default Bayes factor of Wetzels and Wagenmakers (2012).
bayes_factor <- function(r, n) {
  g <- exp(seq(-4, 45, 0.1))
  0.1 * sum(exp((n - 2) / 2 * log1p(g) - (n - 1) / 2 * log1p((1 - r^2) * g) - n / (2 * g)) *
            sqrt(n / (2 * pi * g)))
}

correlate <- function(a, b, method = "@method") {
  d <- rows[complete.cases(rows[c(a, b, all.vars(control))]), ]
  if (nrow(d) <= @min_df) return(NULL)
  varying <- lapply(droplevels(d), function(v) if (nlevels(v) == 1) rep(1, length(v)) else v)
  basis <- qr(cbind(1, model.matrix(control, list2DF(varying))))
  df <- nrow(d) - 1 - basis$rank
  is_flat <- function(v) sum(qr.resid(basis, v)^2) <= 1e-24 * sum(v^2)
  if (df < @min_df || is_flat(d[[a]]) || is_flat(d[[b]])) return(NULL)
  normal <- function(v) shapiro.test(qr.resid(basis, v))$p.value >= @level
  if (method == "auto") method <- if (normal(d[[a]]) && normal(d[[b]])) "pearson" else "spearman"
  values <- if (method == "spearman") rank else identity
  u <- qr.resid(basis, values(d[[a]]))
  v <- qr.resid(basis, values(d[[b]]))
  r <- cor(u, v)
  # Dutilleul's (1993) degrees of freedom.
  patterns <- patterns_of(d, basis)
  left <- 1 / sum(covariance(u, patterns) * covariance(v, patterns)) - 1
  if (left <= 1 + 1e-8) return(NULL)
  p <- 2 * pt(-abs(r) * sqrt(left / max(1 - r^2, 0)), left)
  exact <- nrow(d) <= @exact && basis$rank == 1 && !anyDuplicated(d[[a]]) && !anyDuplicated(d[[b]])
  if (method == "spearman" && exact) {
    p <- max(cor.test(d[[a]], d[[b]], method = "spearman")$p.value, if (left < df - 1e-8) p)
  }
  data.frame(x = a, y = b, method, n = nrow(d), estimate = r, p.value = p,
             bf10 = bayes_factor(r, left + 2))
}
correlations <- do.call(rbind, Map(correlate, pairs[, 1], pairs[, 2]))
correlations$adj.p.value <- p.adjust(correlations$p.value, "BH")
print(correlations, row.names = FALSE)
"""
