<View>
  <Text name="text" value="$text" />
  <Choices name="label" toName="text" choice="multiple">
    <Choice value="card" />
    <Choice value="loan" />
    <Choice value="urgent" />
    <Choice value="(no tags)" alias=";" />
  </Choices>
  <TextArea name="new_label" toName="text" placeholder="Type new tags, with ; between" maxSubmissions="1" editable="true" />
</View>
<!-- skbayes-al/1/f18743cc7600 -->
