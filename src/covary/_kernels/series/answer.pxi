# Which statistic is wanted, and the array that it goes into.

cdef dict STATISTICS = {
    "mean": MEAN, "var": VAR, "std": STD, "cov": COV, "corr": CORR,
    "centring": CENTRING, "standardising": STANDARDISING,
    "ols": LINE, "orthogonal": ORTHOGONAL_LINE, "summary": SUMMARY,
}


@cython.final
cdef class Answer:
    """A statistic of `size` series, groups or windows. `values` has one row per field."""
    cdef Statistic statistic
    cdef double ddof, min_count
    cdef double* data
    cdef readonly Py_ssize_t size, fields
    cdef readonly np.ndarray values

    def __init__(self, str statistic, Py_ssize_t size, double ddof=1, double min_count=1,
                 Py_ssize_t fields=0):
        cdef np.npy_intp[2] shape = [fields or field_count(STATISTICS[statistic]), size]
        self.hold(STATISTICS[statistic], shape[0], ddof, min_count, new_array(2, shape))

    cdef int hold(self, Statistic statistic, Py_ssize_t fields, double ddof, double min_count,
                  np.ndarray values) except -1:
        """An array of any shape will do. It is filled in the order of its memory."""
        self.statistic, self.fields, self.ddof, self.min_count = statistic, fields, ddof, min_count
        self.values, self.size = values, np.PyArray_SIZE(values) // fields
        self.data = <double*>data_of(values, 0, sizeof(double), True)

    @staticmethod
    cdef Answer flat(Statistic statistic, Py_ssize_t size, double ddof):
        """One whose `values` have no axis for the fields, unless those are several."""
        cdef Answer answer = Answer.__new__(Answer)
        cdef np.npy_intp[2] shape = [field_count(statistic), size]
        cdef bint several = shape[0] > 1
        answer.hold(statistic, shape[0], ddof, 1, new_array(1 + several, &shape[1 - several]))
        return answer

    @staticmethod
    def for_models(Py_ssize_t predictors, Py_ssize_t size, double min_count):
        return Answer("summary", size, 0, min_count, model_fields(predictors + 1))

    def evaluate(self, summaries):
        """Fill in the statistic of stored summaries."""
        cdef Py_ssize_t j, size = summaries.shape[1]
        cdef const double* data = doubles(summaries, SUMMARY_FIELDS * size)
        cdef Summary summary
        assert size == self.size
        for j from 0 <= j < size by LANES:
            load_summary(data + j, size, lanes_left(size - j), &summary)
            emit(self, j, lanes_left(size - j), &summary)
        return self.values


cdef void emit(Answer answer, Py_ssize_t first, int count, const Summary* summary) noexcept nogil:
    cdef vec fields[SUMMARY_FIELDS]
    cdef int i
    evaluate(summary, answer.statistic, answer.ddof, answer.min_count, fields)
    for i in range(field_count(answer.statistic)):
        store_first(answer.data + i * answer.size + first, fields[i], count)


cdef inline void load_summary(const double* data, Py_ssize_t size, int count,
                              Summary* out) noexcept nogil:
    cdef int i
    for i in range(SUMMARY_FIELDS):
        (<vec*>out)[i] = load_first(data + i * size, count)


def merge_summaries(a, b):
    """Merge two arrays of summaries, series by series."""
    cdef Py_ssize_t j, size = a.shape[1]
    cdef const double* a_data = doubles(a, SUMMARY_FIELDS * size)
    cdef const double* b_data = doubles(b, SUMMARY_FIELDS * size)
    cdef Answer merged = Answer("summary", size)
    cdef Summary left, right
    for j from 0 <= j < size by LANES:
        load_summary(a_data + j, size, lanes_left(size - j), &left)
        load_summary(b_data + j, size, lanes_left(size - j), &right)
        merge_any(&left, &right, &left)
        emit(merged, j, lanes_left(size - j), &left)
    return merged.values


def merge_centres(double a_weight, double a_divisor, a_origin, a_offset, double b_weight,
                  double b_divisor, b_origin, b_offset):
    """The weight, divisor, origin and offset of two sets of rows together, and the one row
    whose products their co-moments gain."""
    cdef Py_ssize_t j, p = len(a_origin)
    cdef const double* parts[4]
    for j, array in enumerate((a_origin, a_offset, b_origin, b_offset)):
        parts[j] = doubles(array, p)
    result = empty((3, p))
    cdef double* out = doubles(result, 3 * p)
    cdef Shares shares = shares_of(splat(a_weight), splat(b_weight))
    cdef Centre mean
    cdef vec gap
    cdef int n
    for j from 0 <= j < p by LANES:
        n = lanes_left(p - j)
        gap = merge_means(
            Centre(splat(1), load_first(parts[0] + j, n), load_first(parts[1] + j, n)),
            Centre(splat(1), load_first(parts[2] + j, n), load_first(parts[3] + j, n)),
            shares, &mean)
        store_first(out + j, mean.origin, n)
        store_first(out + p + j, mean.offset, n)
        store_first(out + 2 * p + j, gap * root(shares.between), n)
    divisor = lane(merged_divisor(splat(a_divisor), splat(b_divisor), shares), 0)
    return a_weight + b_weight, divisor, result[0], result[1], result[2]
