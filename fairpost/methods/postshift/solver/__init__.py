"""Frank-Wolfe with elicited gradients: optimize a metric that is known only by asking for it.

Hiranandani, Mathur, Narasimhan, Milani Fard and Koyejo, "Optimizing Black-box Metrics with
Iterative Example Weighting", ICML 2021.

With class probabilities p(x) and basis functions phi(x), weights W define the plug-in rule

    decide(x) = argmax_j  sum_b sum_i  phi_b(x) p_i(x) W[b, i, j].

Near a classifier h the metric is close to linear, so a probe that moves a share m(x) of each
row's chances to class j changes the oracle's answer by

    sum_x m(x) (gain_j(x) - sum_k h_k(x) gain_k(x)),    gain_j = sum_b sum_i phi_b p_i W[b, i, j].

That is one linear equation in W for each probe (`elicit`). A round solves them and takes a
Frank-Wolfe step toward the plug-in rule of the solution (`climb`). The paper keeps W[b] diagonal.
That form, a full matrix and their blend are the candidates (`search`), and held-out oracle rows
choose among them (`choose`).
"""
