// Hierarchical ql4, non-centred. The parameters, on their unbounded scales, are alpha_reward,
// alpha_nonreward, beta and kappa.
data {
  int<lower=1> N;
  int<lower=1> T;
  array[N, T] int<lower=1, upper=2> choice;
  array[N, T] int<lower=0, upper=1> reward;
  vector[4] prior_mean;
  vector<lower=0>[4] prior_sd;
  int<lower=0, upper=1> thesis;
}
transformed data {
  array[N, T] int left;
  array[N] vector[T] previous;
  for (n in 1:N) {
    for (t in 1:T) {
      left[n, t] = 2 - choice[n, t];
      previous[n, t] = t == 1 ? 0 : 3 - 2 * choice[n, t - 1];
    }
  }
}
parameters {
  vector[4] mu;
  vector<lower=0>[4] sigma;
  matrix[4, N] z;
}
transformed parameters {
  matrix[4, N] x = rep_matrix(mu, N) + diag_pre_multiply(sigma, z);
}
model {
  if (thesis) {
    target += beta_lpdf(inv_logit(mu[1:2]) | 1.2, 1.2);
    target += sum(log_inv_logit(mu[1:2]) + log1m_inv_logit(mu[1:2]));
    target += gamma_lpdf(exp(-mu[3]) | 4.82, 0.88) - mu[3];
    mu[4] ~ std_normal();
  } else {
    mu ~ normal(prior_mean, prior_sd);
  }
  sigma ~ normal(0, prior_sd);
  to_vector(z) ~ std_normal();
  for (n in 1:N) {
    real gain = inv_logit(x[1, n]);
    real keep_rewarded = 1 - gain;
    real keep_unrewarded = inv_logit(-x[2, n]);
    array[2] real q = {0.0, 0.0};
    vector[T] difference;
    for (t in 1:T) {
      int c = choice[n, t];
      difference[t] = q[1] - q[2];
      q[c] = reward[n, t] ? fma(keep_rewarded, q[c], gain) : keep_unrewarded * q[c];
    }
    left[n] ~ bernoulli_logit(exp(-x[3, n]) * difference + x[4, n] * previous[n]);
  }
}
