package webhook

import (
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy/inject"
)

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

// admissionRequest is the request of an AdmissionReview. Its Object is a slice of the HTTP body.
type admissionRequest struct {
	admissionv1.AdmissionRequest
	// pod is the Object, if that was decoded along with the review.
	pod *inject.Pod
}

// decodeReview decodes the body of a request to a route.
func decodeReview(path string, body []byte) (*admissionRequest, error) {
	// Most reviews are of small pods, so read both in one pass. A small body is within all the decoder's limits.
	// If that fails, the rule decodes the pod by itself, and says what is wrong with it.
	if path == podsPath && len(body) <= smallBody {
		if request, pod, err := decodeReviewOf[inject.Pod](body); err == nil {
			request.pod = pod
			return request, nil
		}
	}
	request, _, err := decodeReviewOf[kubejson.Skipped](body)
	return request, err
}

// decodeReviewOf decodes a review, and its object as a T.
func decodeReviewOf[T any](body []byte) (*admissionRequest, *T, error) {
	var decoded struct {
		metav1.TypeMeta
		Request *struct {
			admissionv1.AdmissionRequest
			Object kubejson.Located[T] `json:"object"`
			// UserInfo has lists of any length, so it is decoded below, within limits.
			UserInfo kubejson.Located[kubejson.Skipped] `json:"userInfo"`
		} `json:"request"`
	}
	if err := kubejson.IntoUnlimited("review", body, &decoded); err != nil {
		return nil, nil, fmt.Errorf("the body is not the JSON of an AdmissionReview: %w", err)
	}
	if decoded.TypeMeta != reviewType || decoded.Request == nil {
		return nil, nil, errors.New("the body must be an admission.k8s.io/v1 AdmissionReview with a request")
	}
	request := &admissionRequest{AdmissionRequest: decoded.Request.AdmissionRequest}
	request.Object.Raw = decoded.Request.Object.In(body)
	// These go into logs and spans, and the API server has not yet validated them.
	for _, name := range []*string{&request.Name, &request.Namespace, &request.Kind.Kind} {
		*name = kube.Shorten(*name, validation.DNS1123SubdomainMaxLength)
	}
	var err error
	if user := decoded.Request.UserInfo.In(body); user != nil {
		err = kubejson.Into("userInfo", user, &request.UserInfo)
	}
	return request, decoded.Request.Object.Value, err
}
